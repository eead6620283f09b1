#include "model/request.h"

AdminRequest *
admin_request_new(const char *id, RequestKind kind, const char *base_name, const char *key)
{
	AdminRequest request = {g_strdup(id), kind, g_strdup(base_name), g_strdup(key), WATERMARK_NONE};

	return g_memdup2(&request, sizeof(request));
}

AdminRequest *
admin_request_copy(const AdminRequest *request)
{
	AdminRequest *copy = admin_request_new(request->id, request->kind, request->base_name, request->key);

	copy->below = request->below;
	return copy;
}

void
admin_request_free(AdminRequest *request)
{
	if (request == nullptr)
		return;
	g_free(request->id);
	g_free(request->base_name);
	g_free(request->key);
	g_free(request);
}
