/* The texts of --help. */
#pragma once

#define HELP_PROFILE_OPTIONS                                                                       \
    "  PROFILE                 if several run: its name, which is its file's without .conf\n"      \
    "  --control PATH          instead, the socket that the daemon was given\n"

#define HELP_PRIVATE_TUNNEL_OPTIONS                                                                \
    "  PROFILE                 its file, or its name in ~/.config/dtlsvpn "                        \
    "or " CONFIG_DEFAULT_DIRECTORY "\n"                                                            \
    "  --set KEY=VALUE         override a setting of the profile; may be repeated\n"               \
    "  --dns IP                a name server in the tunnel, in place of the server's choice\n"     \
    "  --control PATH          the socket for 'dtlsvpn status' (default: in $XDG_RUNTIME_DIR)\n"   \
    "  --allow-hooks           run the profile's hooks\n"                                          \
    "  --passphrase-file FILE  the passphrase, if the profile is sealed (default: ask)\n"          \
    "  --tcti TCTI             the TPM, for a sealed profile or a key in it\n"

extern const char help_program[];
extern const char help_init[];
extern const char help_add[];
extern const char help_revoke[];
extern const char help_list[];
extern const char help_rotate[];
extern const char help_balancer[];
extern const char help_request[];
extern const char help_accept[];
extern const char help_import[];
extern const char help_run[];
extern const char help_forward[];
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
