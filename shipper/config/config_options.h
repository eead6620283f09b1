/* The options of a Config. The flags, the top-level keys of the file and the help are all derived from this table. */
#pragma once

#include "config/options.h"

extern const Option config_options[];
