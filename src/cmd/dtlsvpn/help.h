/* The texts of --help. */
#pragma once

#define HELP_PROFILE_OPTIONS                                                                       \
    "  PROFILE                 if several run: its name, which is its file's without .conf\n"      \
    "  --control PATH          instead, the socket that the daemon was given\n"

extern const char help_program[];
extern const char help_init[];
extern const char help_add[];
extern const char help_revoke[];
extern const char help_list[];
extern const char help_rotate[];
extern const char help_request[];
extern const char help_accept[];
extern const char help_import[];
extern const char help_profiles[];
extern const char help_status[];
extern const char help_metrics[];
extern const char help_events[];
extern const char help_reload[];
extern const char help_down[];
extern const char help_portal[];
extern const char help_bypass[];
extern const char help_doctor[];
extern const char help_seal[];
extern const char help_unseal[];
