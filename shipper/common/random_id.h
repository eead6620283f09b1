/* Identifiers that must differ between processes and machines. */
#pragma once

/* byte_count bytes from the kernel's generator, as lower-case hex. The caller frees the string. */
char *random_id_new(int byte_count);
