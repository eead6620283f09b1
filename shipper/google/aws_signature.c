#include "google/aws_signature.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>

AwsSigner
aws_signer_create(const AwsKeys *keys, const char *region, const char *service)
{
	g_autoptr(GDateTime) now = g_date_time_new_now_utc();
	char *timestamp = g_date_time_format(now, "%Y%m%dT%H%M%SZ");

	return (AwsSigner){keys, timestamp, g_strdup_printf("%.8s/%s/%s/aws4_request", timestamp, region, service)};
}

void
aws_signer_clear(AwsSigner *signer)
{
	g_free(signer->timestamp);
	g_free(signer->scope);
}

static void
replace_with_hmac(Buffer *key, const char *message)
{
	unsigned char mac[SHA256_DIGEST_LENGTH];

	HMAC(EVP_sha256(), key->data, key->len, (const unsigned char *) message, strlen(message), mac, nullptr);
	key->len = 0;
	buffer_add(key, mac, sizeof(mac));
}

void
aws_signer_add_signature(const AwsSigner *signer, const char *canonical_request, Buffer *out)
{
	g_autofree char *body_digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, "", 0);
	g_autofree char *request = g_strconcat(canonical_request, body_digest, nullptr);
	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, request, -1);
	g_autofree char *string_to_sign =
	    g_strjoin("\n", AWS_SIGNATURE_ALGORITHM, signer->timestamp, signer->scope, digest, nullptr);
	g_auto(GStrv) scope_parts = g_strsplit(signer->scope, "/", 0);
	g_auto(Buffer) key = {};

	/* The HMAC of each message is the key for the next, and the last one is the signature. */
	buffer_printf(&key, "AWS4%s", signer->keys->secret_key);
	for (char **part = scope_parts; *part != nullptr; part++)
		replace_with_hmac(&key, *part);
	replace_with_hmac(&key, string_to_sign);
	buffer_add_hex(out, key.data, key.len);
}
