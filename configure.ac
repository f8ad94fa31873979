AC_PREREQ([2.70])
AC_INIT([dtlsvpn], [0.1.0])
AC_CONFIG_SRCDIR([src/base/address.c])
AC_CONFIG_AUX_DIR([build-aux])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Werror -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB
AC_SUBST([ARFLAGS], [cr])
AC_SUBST([AR_FLAGS], [cr])
AC_DEFINE([_GNU_SOURCE], [1])
AC_SYS_LARGEFILE
PKG_PROG_PKG_CONFIG

AC_MSG_CHECKING([whether the C library is new enough])
AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <dlfcn.h>
                                  #include <sys/syscall.h>]],
                                [[return dlopen("", RTLD_LAZY) ? SYS_close_range : 0;]])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_ERROR([dtlsvpn needs glibc 2.34 or musl 1.2.3, and the headers of Linux 5.9])])

dnl NEED_MODULE(VARIABLE, MODULE, DEBIAN-PACKAGE)
AC_DEFUN([NEED_MODULE], [PKG_CHECK_MODULES([$1], [$2], [],
    [AC_MSG_ERROR([$2 is missing: install $3, or run tools/deps])])])
NEED_MODULE([OPENSSL], [openssl >= 3.0], [libssl-dev])
NEED_MODULE([LIBNL], [libnl-route-3.0 >= 3.5], [libnl-route-3-dev])
NEED_MODULE([CARES], [libcares >= 1.16], [libc-ares-dev])
NEED_MODULE([JANSSON], [jansson >= 2.11], [libjansson-dev])
NEED_MODULE([CAPNG], [libcap-ng], [libcap-ng-dev])
NEED_MODULE([NFTABLES], [libnftables >= 0.9.4], [libnftables-dev])
NEED_MODULE([SECCOMP], [libseccomp >= 2.5], [libseccomp-dev])
AC_CHECK_LIB([ev], [ev_run], [AC_SUBST([EV_LIBS], [-lev])],
    [AC_MSG_ERROR([libev is missing: install libev-dev, or run tools/deps])])
AC_CHECK_HEADER([uthash.h], [],
    [AC_MSG_ERROR([uthash is missing: install uthash-dev, or run tools/deps])])

dnl OPTIONAL_MODULE(OPTION, VARIABLE, MODULES, DEBIAN-PACKAGE, HELP): used if it is there, unless
dnl --without-OPTION. With --with-OPTION it must be there. Sets HAVE_OPTION.
AC_DEFUN([OPTIONAL_MODULE], [
AC_ARG_WITH([$1], [AS_HELP_STRING([--without-$1], [$5])], [], [with_$1=check])
AS_IF([test "$with_$1" != no],
    [PKG_CHECK_MODULES([$2], [$3], [with_$1=yes; AC_DEFINE(m4_toupper([HAVE_$1]), [1])],
        [AS_IF([test "$with_$1" = yes],
            [AC_MSG_ERROR([$3 is missing: install $4, or run tools/deps])])])])])
OPTIONAL_MODULE([tpm], [TSS], [tss2-esys tss2-mu tss2-rc tss2-tctildr], [libtss2-dev],
    [seal by passphrase only, without tpm2-tss])
AM_CONDITIONAL([HAVE_TPM], [test "$with_tpm" = yes])
OPTIONAL_MODULE([pcap], [PCAP], [libpcap], [libpcap-dev],
    [leave out dtlsvpn-trace, which needs libpcap])
AM_CONDITIONAL([HAVE_PCAP], [test "$with_pcap" = yes])
OPTIONAL_MODULE([dbus], [SYSTEMD], [libsystemd >= 241], [libsystemd-dev],
    [do not follow NetworkManager, without libsystemd])
AM_CONDITIONAL([HAVE_DBUS], [test "$with_dbus" = yes])
OPTIONAL_MODULE([gnutls], [GNUTLS], [gnutls >= 3.7 libgcrypt >= 1.9],
    [libgnutls28-dev and libgcrypt20-dev], [run all layers on OpenSSL, without GnuTLS and libgcrypt])
AM_CONDITIONAL([HAVE_GNUTLS], [test "$with_gnutls" = yes])

dnl Only the tests need these. A test whose library is missing reports itself skipped.
PKG_CHECK_MODULES([CHECK], [check >= 0.15], [have_check=yes], [have_check=no])
AM_CONDITIONAL([HAVE_CHECK], [test "$have_check" = yes])
PKG_CHECK_MODULES([USRSCTP], [usrsctp], [have_usrsctp=yes], [have_usrsctp=no])
AM_CONDITIONAL([HAVE_USRSCTP], [test "$have_usrsctp" = yes])
AC_ARG_WITH([mbedtls],
    [AS_HELP_STRING([--with-mbedtls=PREFIX], [test against the Mbed TLS 3.6 under PREFIX])],
    [], [with_mbedtls=no])
AC_SUBST([MBEDTLS_PREFIX], [$with_mbedtls])
AM_CONDITIONAL([HAVE_MBEDTLS], [test "$with_mbedtls" != no])

dnl TRY_FLAGS(VARIABLE, FLAGS): appends each flag with which a program builds without a warning.
AC_DEFUN([TRY_FLAGS], [for flag in m4_normalize([$2]); do
    AC_MSG_CHECKING([whether $CC takes $flag])
    saved_CFLAGS=$CFLAGS
    CFLAGS="$CFLAGS -Werror $flag"
    AC_LINK_IFELSE([AC_LANG_SOURCE([[#include <stdio.h>
                                     int main(void) { return 0; }]])],
        [AC_MSG_RESULT([yes]); $1="$$1 $flag"], [AC_MSG_RESULT([no])])
    CFLAGS=$saved_CFLAGS
done
AC_SUBST([$1])])

TRY_FLAGS([WARNING_CFLAGS], [-Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes
    -Wmissing-prototypes -Wold-style-definition -Wformat=2 -Wvla -Wundef -Wwrite-strings
    -Wpointer-arith -Wimplicit-fallthrough -Wduplicated-cond -Wlogical-op])
TRY_FLAGS([HARDENING_CFLAGS], [-fPIE -fstack-protector-strong -fstack-clash-protection
    -fcf-protection])
TRY_FLAGS([HARDENING_LDFLAGS], [-pie -Wl,-z,relro -Wl,-z,now -Wl,-z,noexecstack -Wl,--as-needed])
dnl musl takes the size of a thread's stack from here, and would give OpenSSL only 128 KiB.
TRY_FLAGS([HARDENING_LDFLAGS], [-Wl,-z,stack-size=1048576])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors])])
AS_IF([test "$enable_werror" = yes], [WARNING_CFLAGS="$WARNING_CFLAGS -Werror"])

AC_ARG_ENABLE([sanitizers], [AS_HELP_STRING([--enable-sanitizers@<:@=thread@:>@],
    [build with ASan and UBSan, or with TSan])])
AS_IF([test "$enable_sanitizers" = yes],
    [HARDENING_CFLAGS="$HARDENING_CFLAGS -fsanitize=address,undefined -fno-sanitize-recover=all"],
    [test "$enable_sanitizers" = thread], [HARDENING_CFLAGS="$HARDENING_CFLAGS -fsanitize=thread"],
    [AS_CASE(["$CPPFLAGS $CFLAGS"], [*_FORTIFY_SOURCE*], [],
        [*-O[[123s]]*], [TRY_FLAGS([HARDENING_CFLAGS], [-D_FORTIFY_SOURCE=2])])])
AM_CONDITIONAL([SANITIZERS], [test "${enable_sanitizers:-no}" != no])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
