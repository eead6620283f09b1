#include "common/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "common/json.h"

/* A shorter secret is masked only as a whole word, because masks inside known words would reveal it. */
constexpr size_t MIN_SUBSTRING_SECRET_LENGTH = 12;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic enum
{
	STYLE_STARTUP,
	STYLE_TEXT,
	STYLE_JSON
} style;
static _Atomic LogLevel min_level = LOG_LEVEL_INFO;
static GPtrArray *secrets;
static Buffer footer;
static thread_local Buffer *captured_stderr;

static const char *const level_prefixes[] = {"debug: ", "", "warning: ", "error: "};
static const char *const severities[] = {"DEBUG", "INFO", "WARNING", "ERROR"};

void
log_configure(bool json, bool verbose)
{
	style = json ? STYLE_JSON : STYLE_TEXT;
	min_level = verbose ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO;
}

void
log_register_secret(const char *secret)
{
	pthread_mutex_lock(&lock);
	secrets = secrets ?: g_ptr_array_new();
	if (secret != nullptr && *secret != '\0' && !array_contains_string(secrets, secret))
		g_ptr_array_add(secrets, g_strdup(secret));
	pthread_mutex_unlock(&lock);
}

static bool
is_inside_word(const char *text, const char *at, size_t len)
{
	return (at > text && g_ascii_isalnum(at[-1])) || g_ascii_isalnum(at[len]);
}

void
log_mask_secrets(Buffer *out, const char *text)
{
	/* Two passes, so that secrets may overlap or contain each other. */
	g_autofree bool *is_masked = g_malloc0(strlen(text));

	pthread_mutex_lock(&lock);
	ARRAY_EACH (const char, secret, secrets)
	{
		size_t len = strlen(secret);

		for (const char *at = strstr(text, secret); at != nullptr; at = strstr(at + 1, secret))
			if (len >= MIN_SUBSTRING_SECRET_LENGTH || !is_inside_word(text, at, len))
				memset(is_masked + (at - text), true, len);
	}
	pthread_mutex_unlock(&lock);

	for (size_t i = 0; text[i] != '\0'; i++)
		if (!is_masked[i])
			buffer_add_char(out, text[i]);
		else if (i == 0 || !is_masked[i - 1])
			buffer_add_text(out, "***");
}

void
log_mask_error(Error *error)
{
	g_auto(Buffer) message = {}, hint = {};

	log_mask_secrets(&message, error->message);
	log_mask_secrets(&hint, error->hint);
	error_set(error, error->kind, "%s", buffer_text(&message));
	error_set_hint(error, "%s", buffer_text(&hint));
}

void
log_add_printable(Buffer *out, const char *text, const char *newline)
{
	for (const unsigned char *at = (const unsigned char *) text; *at != '\0'; at++)
		if (*at == '\n')
			buffer_add_text(out, at[1] != '\0' ? newline : "");
		else if (g_ascii_iscntrl(*at) && *at != '\t')
			buffer_printf(out, "\\x%02x", *at);
		else
			buffer_add_char(out, (char) *at);
}

static char *
format_current_time(const char *format)
{
	g_autoptr(GDateTime) now = g_date_time_new_now_utc();

	return g_date_time_format(now, format);
}

/* Cloud Logging recognises these member names. */
static void
add_json_entry(Buffer *out, LogLevel level, const char *message, const char *hint)
{
	g_autoptr(json_object) entry = json_object_new_object();
	g_autofree char *time = format_current_time("%FT%T.%fZ");

	json_put_string(entry, "time", time);
	json_put_string(entry, "severity", severities[level]);
	json_put_string(entry, "message", message);
	json_put_string(entry, "hint", *hint ? hint : nullptr);
	buffer_printf(out, "%s\n", json_dump(entry));
}

static void
add_text_entry(Buffer *out, LogLevel level, const char *message, const char *hint)
{
	g_autofree char *time = format_current_time("%F %TZ");

	buffer_printf(out, "%s %s", style == STYLE_STARTUP ? "wal2bq:" : time, level_prefixes[level]);
	log_add_printable(out, message, "\n    ");
	if (*hint != '\0')
	{
		buffer_add_text(out, "\n  hint: ");
		log_add_printable(out, hint, "\n    ");
	}
	buffer_add_char(out, '\n');
}

/* Writes the entry over the old footer, then the footer. The caller holds the lock. */
static void
write_above_footer(const char *entry, const char *next_footer)
{
	g_auto(Buffer) out = {};

	for (size_t i = 0; i < footer.len; i++)
		if (footer.data[i] == '\n')
			buffer_add_text(&out, "\033[A\033[2K");
	buffer_add_text(&out, entry);
	if (next_footer != nullptr)
	{
		footer.len = 0;
		buffer_printf(&footer, *next_footer ? "%s\n" : "%s", next_footer);
	}

	/* With wrapping off, each line of the footer takes one row however narrow the terminal is. */
	if (footer.len > 0)
		buffer_printf(&out, "\033[?7l%s\033[?7h", buffer_text(&footer));
	fputs(buffer_text(&out), stderr);
}

static void
write_entry(LogLevel level, const char *message, const char *hint)
{
	g_auto(Buffer) masked_message = {}, masked_hint = {}, entry = {};

	log_mask_secrets(&masked_message, message);
	log_mask_secrets(&masked_hint, hint);
	if (style == STYLE_JSON)
		add_json_entry(&entry, level, buffer_text(&masked_message), buffer_text(&masked_hint));
	else
		add_text_entry(&entry, level, buffer_text(&masked_message), buffer_text(&masked_hint));

	pthread_mutex_lock(&lock);
	write_above_footer(buffer_text(&entry), nullptr);
	pthread_mutex_unlock(&lock);
}

void
log_write(LogLevel level, const char *format, ...)
{
	if (level < min_level)
		return;

	va_list arguments;

	va_start(arguments, format);
	g_autofree char *message = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	write_entry(level, message, "");
}

void
log_error_value(LogLevel level, const Error *error)
{
	if (level >= min_level)
		write_entry(level, error->message, error->hint);
}

bool
log_set_footer(const char *text)
{
	if (style == STYLE_JSON || !isatty(STDERR_FILENO))
		return false;
	pthread_mutex_lock(&lock);
	write_above_footer("", text ?: "");
	pthread_mutex_unlock(&lock);
	return true;
}

static ssize_t
write_stderr(void *original, const char *data, size_t len)
{
	if (captured_stderr == nullptr)
		return (ssize_t) fwrite(data, 1, len, original);
	buffer_add(captured_stderr, data, len);
	return (ssize_t) len;
}

/* glibc documents stderr as an assignable variable. */
void
log_wrap_stderr()
{
	FILE *wrapper = fopencookie(stderr, "w", (cookie_io_functions_t){.write = write_stderr});

	if (wrapper != nullptr && setvbuf(wrapper, nullptr, _IONBF, 0) == 0)
		stderr = wrapper;
}

void
log_capture_stderr(Buffer *out)
{
	captured_stderr = out;
}
