/* The thread that owns the mutable state. It applies messages to the slot's state and starts the resulting actions. */
#pragma once

#include "runtime/startup.h"

/* Takes the startup's stream and records, and runs until the slot has finished or the run is stopped. */
void coordinator_run(Runtime *runtime, Startup *startup);

/* Frees the state that coordinator_run leaves for the caller to inspect. */
void coordinator_clear(Runtime *runtime);
