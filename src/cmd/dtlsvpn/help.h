/* The texts of --help. */
#pragma once

extern const char help_program[];
extern const char help_init[];
extern const char help_add[];
extern const char help_revoke[];
extern const char help_list[];
extern const char help_request[];
extern const char help_accept[];
extern const char help_import[];
extern const char help_status[];
extern const char help_metrics[];
extern const char help_events[];
extern const char help_reload[];
extern const char help_down[];
extern const char help_portal[];
extern const char help_seal[];
extern const char help_unseal[];
