# One non-recursive build. Each part of src/ is a convenience library.

AM_CPPFLAGS = -I$(srcdir)/include -DSYSCONFDIR='"$(sysconfdir)"' -DRUNSTATEDIR='"$(runstatedir)"' \
	$(OPENSSL_CFLAGS) $(LIBNL_CFLAGS) $(CARES_CFLAGS) $(INIH_CFLAGS) $(JANSSON_CFLAGS) \
	$(CAPNG_CFLAGS) $(PCAP_CFLAGS) $(CHECK_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread $(WARNING_CFLAGS) $(HARDENING_CFLAGS)
AM_LDFLAGS = $(HARDENING_LDFLAGS)

bin_PROGRAMS =
sbin_PROGRAMS =
noinst_LIBRARIES =
check_PROGRAMS =
check_LIBRARIES =
dist_man_MANS =
TESTS =
EXTRA_DIST = README.md .clang-format .clang-tidy

include src/config.am
include src/host.am
include src/core.am
include tests/lab.am
include src/ping.am
include src/trace.am
include tests/system.am
include tests/interop.am
