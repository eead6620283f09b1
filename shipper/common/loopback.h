/* Decides whether a secret that is sent to a host stays on this machine. */
#pragma once

/* Whether host is "localhost" or a loopback address, without brackets. No name is resolved. */
bool host_is_loopback(const char *host);
