/* AWS Signature Version 4, for requests with no body. libcurl signs only requests that it sends. */
#pragma once

#include "google/aws_keys.h"

#define AWS_SIGNATURE_ALGORITHM "AWS4-HMAC-SHA256"

typedef struct AwsSigner
{
	const AwsKeys *keys;
	char *timestamp; /* the value of X-Amz-Date */
	char *scope;     /* DATE/REGION/SERVICE/aws4_request */
} AwsSigner;

/* A signer for the present time. keys must outlive it. */
AwsSigner aws_signer_create(const AwsKeys *keys, const char *region, const char *service);
void aws_signer_clear(AwsSigner *signer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AwsSigner, aws_signer_clear)

/* canonical_request ends after the line of signed header names; the digest of the empty body is added here. */
void aws_signer_add_signature(const AwsSigner *signer, const char *canonical_request, Buffer *out);
