/* The tasks of a difference copy. Its uploads and its match lists are one set of rows. */
#pragma once

#include "bigquery.h"

ErrorKind differences_read_hashes(Destination *destination, const Task *task);
ErrorKind differences_commit(Destination *destination, Task *task);
