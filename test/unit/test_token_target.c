/* Which destinations may receive a login token or AWS credentials. Nothing here opens a socket. */
#undef NDEBUG
#include <assert.h>

#include "google/aws_keys.h"
#include "login/token_target.h"

/* expected_sslmode is NULL if the target must be rejected. */
static void
assert_sslmode(const char *connection, const ServerAddress *address, const char *expected_sslmode)
{
	Config config = {.source_secrets = {.connection = {.text = (char *) connection}}};
	Error error = {};
	g_autoptr(SourceParameters) parameters = source_parameters_read(&config, &error);
	g_auto(TokenTarget) target = {};

	if (token_target_resolve(&target, parameters, address, &error))
		assert(expected_sslmode != nullptr && string_equal(target.sslmode, expected_sslmode));
	else
		assert(expected_sslmode == nullptr && error.kind == ERROR_USAGE);
}

static void
test_a_remote_host_needs_tls()
{
	assert_sslmode("host=db.invalid user=u", nullptr, "verify-full");
	assert_sslmode("host=db.invalid user=u sslmode=verify-ca", nullptr, "verify-ca");
	assert_sslmode("postgresql://u@db.invalid/d?sslmode=require", nullptr, "require");
	assert_sslmode("host=db.invalid user=u sslmode=prefer", nullptr, nullptr);
	assert_sslmode("host=db.invalid user=u sslmode=allow", nullptr, nullptr);
	assert_sslmode("host=127.0.0.1.invalid user=u sslmode=disable", nullptr, nullptr);
	assert_sslmode("host=localhost hostaddr=192.0.2.1 user=u sslmode=disable", nullptr, nullptr);
	assert_sslmode("host=localhost user=u sslmode=disable", &(ServerAddress){"db.invalid", "192.0.2.1", "5432"},
	               nullptr);
}

static void
test_a_local_host_needs_no_tls()
{
	assert_sslmode("host=localhost user=u", nullptr, "");
	assert_sslmode("host=::1 user=u sslmode=disable", nullptr, "disable");
	assert_sslmode("host=/cloudsql/p:r:i user=u sslmode=disable", nullptr, "disable");
	assert_sslmode("host=db.invalid hostaddr=127.0.0.2 user=u sslmode=disable", nullptr, "disable");
	assert_sslmode("host=db.invalid hostaddr=127.0.0.2 user=u", nullptr, "verify-full");
}

static void
test_the_environment_counts()
{
	setenv("PGSSLMODE", "disable", true);
	assert_sslmode("host=db.invalid user=u", nullptr, nullptr);
	assert_sslmode("host=localhost user=u", nullptr, "disable");
	setenv("PGHOSTADDR", "192.0.2.1", true);
	assert_sslmode("host=localhost user=u", nullptr, nullptr);
	clearenv();
}

static void
test_the_target_must_be_unambiguous()
{
	assert_sslmode("host=localhost,db.invalid user=u", nullptr, nullptr);
	assert_sslmode("host=localhost user=u service=s", nullptr, nullptr);
	assert_sslmode("host=localhost", nullptr, nullptr);
	assert_sslmode("user=u", nullptr, nullptr);
}

static void
test_credentials_urls()
{
	assert(aws_is_credentials_url_allowed("https://sts.invalid/"));
	assert(aws_is_credentials_url_allowed("http://127.0.0.1:8080/keys"));
	assert(aws_is_credentials_url_allowed("http://169.254.170.2/v2/credentials/id"));
	assert(aws_is_credentials_url_allowed("http://[fd00:ec2::23]/v1/credentials"));
	assert(!aws_is_credentials_url_allowed("http://sts.invalid/"));
	assert(!aws_is_credentials_url_allowed("http://169.254.170.2@sts.invalid/"));
	assert(!aws_is_credentials_url_allowed("keys"));
}

int
main()
{
	clearenv();
	test_a_remote_host_needs_tls();
	test_a_local_host_needs_no_tls();
	test_the_environment_counts();
	test_the_target_must_be_unambiguous();
	test_credentials_urls();
	return 0;
}
