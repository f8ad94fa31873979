# One non-recursive build. Each part of src/ is a convenience library: doc/architecture.md.

AM_CPPFLAGS = -I$(srcdir)/include -DSYSCONFDIR='"$(sysconfdir)"' -DRUNSTATEDIR='"$(runstatedir)"' \
	$(OPENSSL_CFLAGS) $(LIBNL_CFLAGS) $(CARES_CFLAGS) $(JANSSON_CFLAGS) \
	$(CAPNG_CFLAGS) $(NFTABLES_CFLAGS) $(SECCOMP_CFLAGS) $(TSS_CFLAGS) $(PCAP_CFLAGS) \
	$(CHECK_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread $(WARNING_CFLAGS) $(HARDENING_CFLAGS)
AM_LDFLAGS = $(HARDENING_LDFLAGS)

bin_PROGRAMS = dtlsvpn dtlsvpn-ping dtlsvpn-trace
sbin_PROGRAMS = dtlsvpnd
noinst_LIBRARIES = libbase.a libdtls.a libpath.a libpacket.a libtunnel.a libconfig.a libhost.a \
	libseal.a libtrace.a

CORE_LIBS = libtunnel.a libpath.a libpacket.a libdtls.a libbase.a

dist_man_MANS = \
	doc/dtlsvpn-ping.1 doc/dtlsvpn-trace.1 doc/dtlsvpn.8 doc/dtlsvpn.conf.5 doc/dtlsvpnd.8

dist_doc_DATA = \
	CHANGELOG.md doc/access.md doc/administration.md doc/architecture.md doc/handover.md \
	doc/handover.svg doc/host.md doc/laptop.md doc/layers.md doc/layers.svg doc/mtu.md \
	doc/performance.md doc/performance.svg doc/protocol.md doc/sealing.md doc/security.md \
	doc/service.md doc/status.md doc/testing.md doc/vehicle.md

EXTRA_DIST = .ci .clang-format .clang-tidy .shellcheckrc README.md debian src/share tools

include tests/tests.am

## Parts

libbase_a_SOURCES = \
	include/dtlsvpn/base/address.h src/base/address.c \
	include/dtlsvpn/base/budget.h \
	include/dtlsvpn/base/bytes.h \
	include/dtlsvpn/base/cursor.h src/base/cursor.c \
	include/dtlsvpn/base/drop.h src/base/drop.c \
	include/dtlsvpn/base/error.h src/base/error.c \
	include/dtlsvpn/base/kill_switch.h \
	include/dtlsvpn/base/limits.h \
	include/dtlsvpn/base/log.h src/base/log.c \
	include/dtlsvpn/base/offload.h \
	include/dtlsvpn/base/outbox.h src/base/outbox.c \
	include/dtlsvpn/base/output.h src/base/output.c \
	include/dtlsvpn/base/random.h \
	include/dtlsvpn/base/schedule.h src/base/schedule.c \
	include/dtlsvpn/base/scope.h src/base/scope.c \
	include/dtlsvpn/base/table.h \
	include/dtlsvpn/base/time.h

libdtls_a_SOURCES = \
	include/dtlsvpn/dtls/aead.h src/dtls/aead.c \
	include/dtlsvpn/dtls/alert.h \
	include/dtlsvpn/dtls/authority.h src/dtls/authority.c \
	include/dtlsvpn/dtls/cbc.h src/dtls/cbc.c \
	include/dtlsvpn/dtls/context.h src/dtls/context.c \
	include/dtlsvpn/dtls/cookie.h src/dtls/cookie.c \
	src/dtls/engine.h src/dtls/engine.c \
	include/dtlsvpn/dtls/entropy.h src/dtls/entropy.c \
	include/dtlsvpn/dtls/extension.h src/dtls/extension.c \
	src/dtls/failure.h src/dtls/failure.c \
	include/dtlsvpn/dtls/flight.h src/dtls/flight.c \
	include/dtlsvpn/dtls/group.h src/dtls/group.c \
	include/dtlsvpn/dtls/handshake.h src/dtls/handshake.c \
	include/dtlsvpn/dtls/hello.h src/dtls/hello.c \
	src/dtls/hmac.h src/dtls/hmac.c \
	include/dtlsvpn/dtls/identity.h src/dtls/identity.c \
	include/dtlsvpn/dtls/key_request.h src/dtls/key_request.c \
	include/dtlsvpn/dtls/layer.h src/dtls/layer.c \
	include/dtlsvpn/dtls/record.h src/dtls/record.c \
	include/dtlsvpn/dtls/record_key.h src/dtls/record_key.c \
	include/dtlsvpn/dtls/remote_key.h src/dtls/remote_key.c \
	include/dtlsvpn/dtls/replay.h src/dtls/replay.c \
	include/dtlsvpn/dtls/revocation.h src/dtls/revocation.c \
	include/dtlsvpn/dtls/session.h src/dtls/session.c \
	include/dtlsvpn/dtls/suite.h src/dtls/suite.c \
	include/dtlsvpn/dtls/tpm_key.h src/dtls/tpm_key.c \
	src/dtls/trust.h src/dtls/trust.c

libpath_a_SOURCES = \
	include/dtlsvpn/path/bindings.h src/path/bindings.c \
	include/dtlsvpn/path/chooser.h src/path/chooser.c \
	include/dtlsvpn/path/delivery.h src/path/delivery.c \
	include/dtlsvpn/path/heartbeat.h src/path/heartbeat.c \
	include/dtlsvpn/path/mtu_search.h src/path/mtu_search.c \
	include/dtlsvpn/path/path.h src/path/path.c \
	include/dtlsvpn/path/probe_plan.h src/path/probe_plan.c \
	include/dtlsvpn/path/routability.h \
	include/dtlsvpn/path/rtt.h src/path/rtt.c \
	include/dtlsvpn/path/throttle.h src/path/throttle.c \
	include/dtlsvpn/path/train_watch.h src/path/train_watch.c

libpacket_a_SOURCES = \
	include/dtlsvpn/packet/acl.h src/packet/acl.c \
	include/dtlsvpn/packet/checksum.h src/packet/checksum.c \
	include/dtlsvpn/packet/coalesce.h src/packet/coalesce.c \
	include/dtlsvpn/packet/conntrack.h src/packet/conntrack.c \
	include/dtlsvpn/packet/ecn.h src/packet/ecn.c \
	include/dtlsvpn/packet/fair_queue.h src/packet/fair_queue.c \
	include/dtlsvpn/packet/filter.h src/packet/filter.c \
	include/dtlsvpn/packet/headers.h src/packet/headers.c \
	include/dtlsvpn/packet/ip.h src/packet/ip.c \
	src/packet/layout.h \
	include/dtlsvpn/packet/prefix_table.h src/packet/prefix_table.c \
	include/dtlsvpn/packet/reassembly.h src/packet/reassembly.c \
	include/dtlsvpn/packet/segment.h src/packet/segment.c

libtunnel_a_SOURCES = \
	src/tunnel/access.h src/tunnel/access.c \
	include/dtlsvpn/tunnel/client.h src/tunnel/client.c \
	src/tunnel/client_paths.c \
	src/tunnel/client_receive.c \
	src/tunnel/client_send.c \
	src/tunnel/client_state.h \
	include/dtlsvpn/tunnel/connection.h src/tunnel/connection.c \
	src/tunnel/control.c \
	src/tunnel/crl_transfer.h src/tunnel/crl_transfer.c \
	src/tunnel/dialer.h src/tunnel/dialer.c \
	src/tunnel/fetch.h src/tunnel/fetch.c \
	src/tunnel/gate.h src/tunnel/gate.c \
	src/tunnel/guest.h src/tunnel/guest.c \
	src/tunnel/guest_receive.c \
	include/dtlsvpn/tunnel/host.h \
	include/dtlsvpn/tunnel/keyring.h src/tunnel/keyring.c \
	include/dtlsvpn/tunnel/message.h src/tunnel/message.c \
	include/dtlsvpn/tunnel/opening.h src/tunnel/opening.c \
	src/tunnel/places.h src/tunnel/places.c \
	include/dtlsvpn/tunnel/probe.h src/tunnel/probe.c \
	src/tunnel/receive.c \
	include/dtlsvpn/tunnel/resend.h src/tunnel/resend.c \
	src/tunnel/roster.h src/tunnel/roster.c \
	include/dtlsvpn/tunnel/server.h src/tunnel/server.c \
	src/tunnel/server_state.h \
	include/dtlsvpn/tunnel/settings.h src/tunnel/settings.c \
	include/dtlsvpn/tunnel/stack.h src/tunnel/stack.c \
	src/tunnel/transmit.c \
	include/dtlsvpn/tunnel/view.h src/tunnel/view.c

libconfig_a_SOURCES = \
	include/dtlsvpn/config/authorities.h src/config/authorities.c \
	src/config/claims.h src/config/claims.c \
	include/dtlsvpn/config/clients.h src/config/clients.c \
	src/config/clients_refresh.c \
	include/dtlsvpn/config/config.h src/config/config.c \
	include/dtlsvpn/config/contexts.h src/config/contexts.c \
	include/dtlsvpn/config/expiry.h src/config/expiry.c \
	src/config/identities.h src/config/identities.c \
	include/dtlsvpn/config/layers.h src/config/layers.c \
	include/dtlsvpn/config/parse.h \
	src/config/pem.h src/config/pem.c \
	src/config/pool.h src/config/pool.c \
	include/dtlsvpn/config/received.h src/config/received.c \
	include/dtlsvpn/config/requests.h src/config/requests.c \
	src/config/reuse.h src/config/reuse.c \
	include/dtlsvpn/config/salvage.h src/config/salvage.c \
	src/config/setting.h src/config/setting.c \
	include/dtlsvpn/config/sheet.h src/config/sheet.c \
	src/config/sheet_apply.c \
	src/config/sheet_read.c \
	src/config/sheet_write.c \
	include/dtlsvpn/config/snapshot.h src/config/snapshot.c \
	src/config/text.h src/config/text.c \
	src/config/value.h src/config/value.c \
	src/config/value_access.c \
	src/config/value_layer.c \
	src/config/value_prefix.c

# tpm2-tss and libnftables are loaded when they are needed, and not linked.
libseal_a_SOURCES = \
	src/seal/cipher.h src/seal/cipher.c \
	src/seal/header.h src/seal/header.c \
	src/seal/locks.h src/seal/locks.c \
	src/seal/passphrase.h src/seal/passphrase.c \
	include/dtlsvpn/seal/seal.h src/seal/seal.c \
	include/dtlsvpn/seal/sealed_config.h src/seal/sealed_config.c \
	include/dtlsvpn/seal/secret.h src/seal/secret.c \
	include/dtlsvpn/seal/tpm.h src/seal/tpm.c \
	src/seal/tpm_job.h \
	src/seal/unseal.c
if HAVE_TPM
libseal_a_SOURCES += src/seal/tpm_job.c src/seal/tss.h src/seal/tss.c
else
libseal_a_SOURCES += src/seal/tpm_absent.c
endif

libhost_a_SOURCES = \
	include/dtlsvpn/host/address_guard.h src/host/address_guard.c \
	include/dtlsvpn/host/channel.h src/host/channel.c \
	include/dtlsvpn/host/child.h src/host/child.c \
	include/dtlsvpn/host/clock.h src/host/clock.c \
	include/dtlsvpn/host/control.h src/host/control.c \
	include/dtlsvpn/host/dns.h src/host/dns.c \
	include/dtlsvpn/host/dns_filter.h src/host/dns_filter.c \
	include/dtlsvpn/host/fence.h src/host/fence.c \
	include/dtlsvpn/host/folder.h src/host/folder.c \
	src/host/forward_filter.h src/host/forward_filter.c \
	include/dtlsvpn/host/forwarding.h src/host/forwarding.c \
	include/dtlsvpn/host/host_plan.h src/host/host_plan.c \
	include/dtlsvpn/host/interface.h src/host/interface.c \
	src/host/link_policy.h src/host/link_policy.c \
	src/host/listing.h \
	include/dtlsvpn/host/manager.h src/host/manager.c \
	include/dtlsvpn/host/name_sources.h src/host/name_sources.c \
	include/dtlsvpn/host/nearby.h src/host/nearby.c \
	src/host/netlink.h src/host/netlink.c \
	include/dtlsvpn/host/network_state.h src/host/network_state.c \
	include/dtlsvpn/host/nftables.h src/host/nftables.c \
	src/host/nftables_child.h src/host/nftables_child.c \
	include/dtlsvpn/host/obstacle.h src/host/obstacle.c \
	src/host/obstacle_match.h src/host/obstacle_match.c \
	src/host/obstacle_remedy.c \
	include/dtlsvpn/host/owned_table.h src/host/owned_table.c \
	include/dtlsvpn/host/policy_routing.h src/host/policy_routing.c \
	include/dtlsvpn/host/privilege.h src/host/privilege.c \
	include/dtlsvpn/host/program.h src/host/program.c \
	src/host/resolvconf.h src/host/resolvconf.c \
	include/dtlsvpn/host/resolver.h src/host/resolver.c \
	include/dtlsvpn/host/return_route.h src/host/return_route.c \
	src/host/route_lookup.h src/host/route_lookup.c \
	include/dtlsvpn/host/ruleset.h src/host/ruleset.c \
	include/dtlsvpn/host/sandbox.h src/host/sandbox.c \
	include/dtlsvpn/host/server_firewall.h src/host/server_firewall.c \
	src/host/sysctl_note.h src/host/sysctl_note.c \
	include/dtlsvpn/host/socket_diag.h src/host/socket_diag.c \
	include/dtlsvpn/host/tun.h src/host/tun.c \
	include/dtlsvpn/host/udp.h \
	src/host/udp_message.h \
	src/host/udp_open.c \
	src/host/udp_receive.c \
	src/host/udp_send.c \
	src/host/uplink_monitor.c \
	src/host/uplink_rank.h src/host/uplink_rank.c \
	include/dtlsvpn/host/uplinks.h src/host/uplinks.c \
	include/dtlsvpn/host/urgent.h src/host/urgent.c

## Programs

dtlsvpnd_SOURCES = \
	src/cmd/dtlsvpnd/dns_proxy.h src/cmd/dtlsvpnd/dns_proxy.c \
	src/cmd/dtlsvpnd/enrolment.h src/cmd/dtlsvpnd/enrolment.c \
	src/cmd/dtlsvpnd/layer_order.h src/cmd/dtlsvpnd/layer_order.c \
	src/cmd/dtlsvpnd/lookup_order.h \
	src/cmd/dtlsvpnd/main.c \
	src/cmd/dtlsvpnd/notice.h src/cmd/dtlsvpnd/notice.c \
	src/cmd/dtlsvpnd/orders.h \
	src/cmd/dtlsvpnd/process.h src/cmd/dtlsvpnd/process.c \
	src/cmd/dtlsvpnd/carrier/audience.c \
	src/cmd/dtlsvpnd/carrier/carrier.h src/cmd/dtlsvpnd/carrier/carrier.c \
	src/cmd/dtlsvpnd/carrier/finder.c \
	src/cmd/dtlsvpnd/carrier/herald.c \
	src/cmd/dtlsvpnd/carrier/journal.c \
	src/cmd/dtlsvpnd/carrier/json.c \
	src/cmd/dtlsvpnd/carrier/keys.c \
	src/cmd/dtlsvpnd/carrier/pump.c \
	src/cmd/dtlsvpnd/carrier/worker.c \
	src/cmd/dtlsvpnd/supervisor/barred.h src/cmd/dtlsvpnd/supervisor/barred.c \
	src/cmd/dtlsvpnd/supervisor/clients_watch.h src/cmd/dtlsvpnd/supervisor/clients_watch.c \
	src/cmd/dtlsvpnd/supervisor/confinement.h src/cmd/dtlsvpnd/supervisor/confinement.c \
	src/cmd/dtlsvpnd/supervisor/crl_store.h src/cmd/dtlsvpnd/supervisor/crl_store.c \
	src/cmd/dtlsvpnd/supervisor/desk.c \
	src/cmd/dtlsvpnd/supervisor/dns_listener.h src/cmd/dtlsvpnd/supervisor/dns_listener.c \
	src/cmd/dtlsvpnd/supervisor/dns_setup.h src/cmd/dtlsvpnd/supervisor/dns_setup.c \
	src/cmd/dtlsvpnd/supervisor/errands.h src/cmd/dtlsvpnd/supervisor/errands.c \
	src/cmd/dtlsvpnd/supervisor/forwarder.h src/cmd/dtlsvpnd/supervisor/forwarder.c \
	src/cmd/dtlsvpnd/supervisor/gateway.h src/cmd/dtlsvpnd/supervisor/gateway.c \
	src/cmd/dtlsvpnd/supervisor/hooks.h src/cmd/dtlsvpnd/supervisor/hooks.c \
	src/cmd/dtlsvpnd/supervisor/inbound.h src/cmd/dtlsvpnd/supervisor/inbound.c \
	src/cmd/dtlsvpnd/supervisor/keys.h src/cmd/dtlsvpnd/supervisor/keys.c \
	src/cmd/dtlsvpnd/supervisor/kill_switch.h src/cmd/dtlsvpnd/supervisor/kill_switch.c \
	src/cmd/dtlsvpnd/supervisor/links.h src/cmd/dtlsvpnd/supervisor/links.c \
	src/cmd/dtlsvpnd/supervisor/loader.h src/cmd/dtlsvpnd/supervisor/loader.c \
	src/cmd/dtlsvpnd/supervisor/lookups.h src/cmd/dtlsvpnd/supervisor/lookups.c \
	src/cmd/dtlsvpnd/supervisor/roaming.h src/cmd/dtlsvpnd/supervisor/roaming.c \
	src/cmd/dtlsvpnd/supervisor/serving.c \
	src/cmd/dtlsvpnd/supervisor/signing.h src/cmd/dtlsvpnd/supervisor/signing.c \
	src/cmd/dtlsvpnd/supervisor/supervisor.h src/cmd/dtlsvpnd/supervisor/supervisor.c \
	src/cmd/dtlsvpnd/supervisor/survey.h src/cmd/dtlsvpnd/supervisor/survey.c \
	src/cmd/dtlsvpnd/supervisor/trust.h src/cmd/dtlsvpnd/supervisor/trust.c \
	src/cmd/dtlsvpnd/supervisor/vetting.h src/cmd/dtlsvpnd/supervisor/vetting.c \
	src/cmd/dtlsvpnd/supervisor/waiting.h src/cmd/dtlsvpnd/supervisor/waiting.c
dtlsvpnd_LDADD = \
	libseal.a libconfig.a libhost.a $(CORE_LIBS) $(JANSSON_LIBS) $(OPENSSL_LIBS) \
	$(LIBNL_LIBS) $(CARES_LIBS) $(EV_LIBS) $(CAPNG_LIBS) $(SECCOMP_LIBS)

dtlsvpn_SOURCES = \
	src/cmd/dtlsvpn/add.c \
	src/cmd/dtlsvpn/command.h \
	src/cmd/dtlsvpn/daemon.h src/cmd/dtlsvpn/daemon.c \
	src/cmd/dtlsvpn/down.c \
	src/cmd/dtlsvpn/effects.h src/cmd/dtlsvpn/effects.c \
	src/cmd/dtlsvpn/files.h src/cmd/dtlsvpn/files.c \
	src/cmd/dtlsvpn/help.h src/cmd/dtlsvpn/help.c \
	src/cmd/dtlsvpn/import.c \
	src/cmd/dtlsvpn/init.c \
	src/cmd/dtlsvpn/keys.h src/cmd/dtlsvpn/keys.c \
	src/cmd/dtlsvpn/list.c \
	src/cmd/dtlsvpn/main.c \
	src/cmd/dtlsvpn/metrics.h src/cmd/dtlsvpn/metrics.c \
	src/cmd/dtlsvpn/preset.h src/cmd/dtlsvpn/preset.c \
	src/cmd/dtlsvpn/report.h src/cmd/dtlsvpn/report.c \
	src/cmd/dtlsvpn/request.c \
	src/cmd/dtlsvpn/revoke.c \
	src/cmd/dtlsvpn/screen.h src/cmd/dtlsvpn/screen.c \
	src/cmd/dtlsvpn/seal.c \
	src/cmd/dtlsvpn/status.c \
	src/cmd/dtlsvpn/store.h src/cmd/dtlsvpn/store.c
dtlsvpn_LDADD = \
	libseal.a libconfig.a libhost.a libdtls.a libbase.a $(JANSSON_LIBS) \
	$(OPENSSL_LIBS) $(LIBNL_LIBS) $(EV_LIBS)

dtlsvpn_ping_SOURCES = \
	src/cmd/dtlsvpn-ping/diagnose.c \
	src/cmd/dtlsvpn-ping/main.c \
	src/cmd/dtlsvpn-ping/options.h src/cmd/dtlsvpn-ping/options.c \
	src/cmd/dtlsvpn-ping/run.h src/cmd/dtlsvpn-ping/run.c \
	src/cmd/dtlsvpn-ping/tally.h src/cmd/dtlsvpn-ping/tally.c \
	src/cmd/dtlsvpn-ping/target.h src/cmd/dtlsvpn-ping/target.c
dtlsvpn_ping_LDADD = \
	libseal.a libconfig.a libhost.a $(CORE_LIBS) $(JANSSON_LIBS) $(OPENSSL_LIBS) \
	$(LIBNL_LIBS) $(EV_LIBS) -lm

dtlsvpn_trace_SOURCES = \
	src/cmd/dtlsvpn-trace/capture.h src/cmd/dtlsvpn-trace/capture.c \
	src/cmd/dtlsvpn-trace/main.c
dtlsvpn_trace_LDADD = libtrace.a $(CORE_LIBS) $(PCAP_LIBS) $(JANSSON_LIBS) $(OPENSSL_LIBS) \
	$(CAPNG_LIBS)

# The rest of dtlsvpn-trace is a library, for the tests.
libtrace_a_SOURCES = \
	src/cmd/dtlsvpn-trace/bounds.h \
	src/cmd/dtlsvpn-trace/frame.h src/cmd/dtlsvpn-trace/frame.c \
	src/cmd/dtlsvpn-trace/generation.h src/cmd/dtlsvpn-trace/generation.c \
	src/cmd/dtlsvpn-trace/handshakes.c \
	src/cmd/dtlsvpn-trace/index.h src/cmd/dtlsvpn-trace/index.c \
	src/cmd/dtlsvpn-trace/keylog.h src/cmd/dtlsvpn-trace/keylog.c \
	src/cmd/dtlsvpn-trace/layers.c \
	src/cmd/dtlsvpn-trace/moves.c \
	src/cmd/dtlsvpn-trace/questions.c \
	src/cmd/dtlsvpn-trace/records.c \
	src/cmd/dtlsvpn-trace/story.h src/cmd/dtlsvpn-trace/story.c \
	src/cmd/dtlsvpn-trace/summary.c \
	src/cmd/dtlsvpn-trace/timeline.h src/cmd/dtlsvpn-trace/timeline.c \
	src/cmd/dtlsvpn-trace/tracer.h src/cmd/dtlsvpn-trace/tracer.c \
	src/cmd/dtlsvpn-trace/tracer_state.h

## What is installed beside the programs

unitdir = $(prefix)/lib/systemd/system
sysusersdir = $(prefix)/lib/sysusers.d
completiondir = $(datadir)/bash-completion/completions
examplesdir = $(docdir)/examples
dist_examples_DATA = \
	doc/examples/passphrase.drop-in doc/examples/router.conf \
	doc/examples/server.conf
dist_examples_SCRIPTS = doc/examples/log-hook

units = dtlsvpnd@.service dtlsvpn-kill-switch@.service

# The units are filled in only now, since `make install prefix=DIR` may move the programs.
install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(unitdir)' '$(DESTDIR)$(sysusersdir)' '$(DESTDIR)$(completiondir)'
	for unit in $(units); do \
		sed -e 's|[@]sbindir[@]|$(sbindir)|g' -e 's|[@]sysconfdir[@]|$(sysconfdir)|g' \
			-e 's|[@]runstatedir[@]|$(runstatedir)|g' -e 's|[@]docdir[@]|$(docdir)|g' \
			'$(srcdir)/src/share'/$$unit.in >'$(DESTDIR)$(unitdir)'/$$unit && \
		chmod 644 '$(DESTDIR)$(unitdir)'/$$unit || exit; \
	done
	$(INSTALL_DATA) '$(srcdir)/src/share/sysusers.conf' '$(DESTDIR)$(sysusersdir)/dtlsvpn.conf'
	for program in $(bin_PROGRAMS) $(sbin_PROGRAMS); do \
		$(INSTALL_DATA) '$(srcdir)/src/share/completion.bash' '$(DESTDIR)$(completiondir)'/$$program || exit; \
	done

uninstall-local:
	for unit in $(units); do rm -f '$(DESTDIR)$(unitdir)'/$$unit; done
	rm -f '$(DESTDIR)$(sysusersdir)/dtlsvpn.conf'
	for program in $(bin_PROGRAMS) $(sbin_PROGRAMS); do rm -f '$(DESTDIR)$(completiondir)'/$$program; done
