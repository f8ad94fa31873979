/* Looks at each file that a configuration is read from, whichever setting names it. */
#pragma once

#include "dtlsvpn/base/error.h"

/* Until file_check_end(), every file is looked at before it is read. With `refuse_pipes`, none that
 * could hang is opened, but for `main_file` itself. */
void file_check_begin(const char *main_file, bool refuse_pipes);
void file_check_end(void);

/* For the reader of files. Does nothing outside those two calls. */
MUST_CHECK bool file_check_before_read(const char *path, struct error *error);

/* Reports a finding if anyone can change the file or folder, or put another in its place. */
void file_check_writers(const char *path);
