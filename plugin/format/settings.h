/* The GUCs that affect type output functions. Every session that produces text for the encoder overrides them all. */
#ifndef WAL2BQ_SETTINGS_H
#define WAL2BQ_SETTINGS_H

typedef struct OutputSetting
{
	const char *name;
	const char *value; /* has no space or quote, so it needs no escaping in libpq's options */
} OutputSetting;

/* Terminated by a null name. Any role may set each of them. */
extern const OutputSetting output_settings[];

#endif
