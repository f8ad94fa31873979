# One non-recursive build. Each part of src/ is a convenience library: doc/architecture.md.

AM_CPPFLAGS = -I$(srcdir)/include -I$(srcdir)/src \
	-DSYSCONFDIR='"$(sysconfdir)"' -DRUNSTATEDIR='"$(runstatedir)"' \
	-DPKGDATADIR='"$(pkgdatadir)"' \
	$(OPENSSL_CFLAGS) $(LIBNL_CFLAGS) $(CARES_CFLAGS) $(JANSSON_CFLAGS) \
	$(CAPNG_CFLAGS) $(NFTABLES_CFLAGS) $(SECCOMP_CFLAGS) $(TSS_CFLAGS) $(PCAP_CFLAGS) \
	$(SYSTEMD_CFLAGS) $(GNUTLS_CFLAGS) $(CHECK_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread $(WARNING_CFLAGS) $(HARDENING_CFLAGS)
AM_LDFLAGS = $(HARDENING_LDFLAGS)

bin_PROGRAMS = dtlsvpn dtlsvpn-ping
sbin_PROGRAMS = dtlsvpnd
noinst_LIBRARIES = libbase.a libdtls.a libpath.a libmultipath.a libpacket.a libtunnel.a \
	libconfig.a libhost.a libseal.a libstate.a libtrace.a libdoctor.a libforward.a

CORE_LIBS = libtunnel.a libmultipath.a libpath.a libpacket.a libdtls.a libbase.a

dist_man_MANS = doc/dtlsvpn-ping.1 doc/dtlsvpn.8 doc/dtlsvpn.conf.5 doc/dtlsvpnd.8

dist_doc_DATA = \
	CHANGELOG.md doc/access.md doc/administration.md doc/architecture.md doc/bonding.md \
	doc/bonding.svg doc/doctor.md doc/handover.md doc/handover.svg doc/host.md doc/laptop.md doc/layers.md \
	doc/links.md doc/links-bloated.svg doc/links-fade.svg doc/mtu.md doc/networks.md \
	doc/monitoring.md doc/performance.md doc/performance.svg doc/protocol.md doc/quota.md \
	doc/certificates.md doc/cluster.md doc/firm.md doc/post-quantum.md doc/rootless.md doc/rotation.md \
	doc/sealing.md doc/security.md \
	doc/service.md doc/small-systems.md doc/status.md doc/testing.md doc/vehicle.md

EXTRA_DIST = .ci .clang-format .clang-tidy .shellcheckrc README.md debian src/share tools

include tests/tests.am

## Parts

libbase_a_SOURCES = \
	include/dtlsvpn/base/address.h src/base/address.c \
	include/dtlsvpn/base/address_scope.h src/base/address_scope.c \
	include/dtlsvpn/base/buffer_pool.h src/base/buffer_pool.c \
	include/dtlsvpn/base/bytes.h \
	include/dtlsvpn/base/cursor.h src/base/cursor.c \
	include/dtlsvpn/base/drop.h src/base/drop.c \
	include/dtlsvpn/base/error.h src/base/error.c \
	include/dtlsvpn/base/exceptions.h src/base/exceptions.c \
	include/dtlsvpn/base/finding.h src/base/finding.c \
	include/dtlsvpn/base/hash_table.h \
	include/dtlsvpn/base/kill_switch.h \
	include/dtlsvpn/base/libc.h src/base/libc.c \
	include/dtlsvpn/base/limits.h \
	include/dtlsvpn/base/location.h src/base/location.c \
	include/dtlsvpn/base/log.h src/base/log.c \
	include/dtlsvpn/base/memory_budget.h \
	include/dtlsvpn/base/metered.h \
	include/dtlsvpn/base/nat64.h src/base/nat64.c \
	include/dtlsvpn/base/offload.h \
	include/dtlsvpn/base/outbox.h src/base/outbox.c \
	include/dtlsvpn/base/output.h src/base/output.c \
	include/dtlsvpn/base/random.h \
	include/dtlsvpn/base/time.h \
	include/dtlsvpn/base/rate_limit.h \
	include/dtlsvpn/base/source_tally.h src/base/source_tally.c \
	include/dtlsvpn/base/timer_heap.h src/base/timer_heap.c \
	include/dtlsvpn/base/timers.h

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
	include/dtlsvpn/dtls/fastest_gcm.h src/dtls/fastest_gcm.c \
	include/dtlsvpn/dtls/flight.h src/dtls/flight.c \
	include/dtlsvpn/dtls/group.h src/dtls/group.c \
	include/dtlsvpn/dtls/handshake.h src/dtls/handshake.c \
	include/dtlsvpn/dtls/hello.h src/dtls/hello.c \
	src/dtls/hmac.h src/dtls/hmac.c \
	include/dtlsvpn/dtls/identity.h src/dtls/identity.c \
	include/dtlsvpn/dtls/exchange_parts.h src/dtls/exchange_parts.c \
	include/dtlsvpn/dtls/post_quantum.h src/dtls/kem.h src/dtls/kem.c \
	src/dtls/key_exchange.h src/dtls/key_exchange.c \
	src/dtls/key_proof.h \
	src/dtls/key_schedule.h src/dtls/key_schedule.c \
	include/dtlsvpn/dtls/key_request.h src/dtls/key_request.c \
	src/dtls/keylog.h src/dtls/keylog.c \
	include/dtlsvpn/dtls/layer.h src/dtls/layer.c \
	include/dtlsvpn/dtls/path_cid.h src/dtls/path_cid.c \
	include/dtlsvpn/dtls/psk.h src/dtls/psk.c \
	src/dtls/received_crls.c \
	include/dtlsvpn/dtls/record.h src/dtls/record.c \
	include/dtlsvpn/dtls/record_key.h src/dtls/record_key.c \
	include/dtlsvpn/dtls/remote_key.h src/dtls/remote_key.c \
	include/dtlsvpn/dtls/replay.h src/dtls/replay.c \
	include/dtlsvpn/dtls/revocation.h src/dtls/revocation.c \
	include/dtlsvpn/dtls/session.h src/dtls/session.c \
	include/dtlsvpn/dtls/subject.h src/dtls/subject.c \
	include/dtlsvpn/dtls/suite.h src/dtls/suite.c \
	include/dtlsvpn/dtls/tls_context.h src/dtls/tls_context.c \
	include/dtlsvpn/dtls/tpm_key.h src/dtls/tpm_key.c \
	include/dtlsvpn/dtls/validity.h src/dtls/validity.c \
	src/dtls/trust.h src/dtls/trust.c \
	include/dtlsvpn/dtls/library.h src/dtls/library_ops.h src/dtls/library.c \
	src/dtls/openssl/aead.c src/dtls/openssl/context.c src/dtls/openssl/engine.c \
	src/dtls/openssl/failure.c src/dtls/openssl/key_proof.c src/dtls/openssl/library.h \
	src/dtls/openssl/primitives.c src/dtls/openssl/trust.c \
	src/dtls/gnutls/library.h

if HAVE_GNUTLS
libdtls_a_SOURCES += \
	src/dtls/gnutls/record_order.h src/dtls/gnutls/record_order.c \
	src/dtls/gnutls/authority.c src/dtls/gnutls/ciphers.c src/dtls/gnutls/context.c \
	src/dtls/gnutls/credentials.c src/dtls/gnutls/engine.c src/dtls/gnutls/extensions.c \
	src/dtls/gnutls/functions.h src/dtls/gnutls/identity.c src/dtls/gnutls/key_proof.c \
	src/dtls/gnutls/load.c src/dtls/gnutls/primitives.c src/dtls/gnutls/priority.c \
	src/dtls/gnutls/revocation.c src/dtls/gnutls/state.h src/dtls/gnutls/trust.c
else
libdtls_a_SOURCES += src/dtls/gnutls/absent.c
endif

libpath_a_SOURCES = \
	include/dtlsvpn/path/ack.h src/path/ack.c \
	include/dtlsvpn/path/congestion.h src/path/congestion.c \
	include/dtlsvpn/path/gso_blackhole.h \
	include/dtlsvpn/path/heartbeat.h src/path/heartbeat.c \
	include/dtlsvpn/path/in_flight.h src/path/in_flight.c \
	include/dtlsvpn/path/keepalive.h src/path/keepalive.c \
	include/dtlsvpn/path/kept_packet.h \
	include/dtlsvpn/path/liveness.h src/path/liveness.c \
	include/dtlsvpn/path/loss_control.h src/path/loss_control.c \
	include/dtlsvpn/path/mtu_search.h src/path/mtu_search.c \
	include/dtlsvpn/path/path.h src/path/path.c \
	include/dtlsvpn/path/path_validation.h src/path/path_validation.c \
	include/dtlsvpn/path/quality.h src/path/quality.c \
	include/dtlsvpn/path/queue_delay.h \
	include/dtlsvpn/path/round.h \
	include/dtlsvpn/path/routability.h \
	include/dtlsvpn/path/rtt.h src/path/rtt.c \
	include/dtlsvpn/path/subflow.h src/path/subflow.c \
	src/path/subflow_estimate.c src/path/subflow_estimate.h

libmultipath_a_SOURCES = \
	include/dtlsvpn/multipath/bond.h src/multipath/bond.c \
	include/dtlsvpn/multipath/capacity_probe.h src/multipath/capacity_probe.c \
	include/dtlsvpn/multipath/codel.h src/multipath/codel.c \
	include/dtlsvpn/multipath/failover.h src/multipath/failover.c \
	include/dtlsvpn/multipath/fq_codel.h src/multipath/fq_codel.c \
	include/dtlsvpn/multipath/heartbeat_schedule.h src/multipath/heartbeat_schedule.c \
	include/dtlsvpn/multipath/link_speed.h src/multipath/link_speed.c \
	include/dtlsvpn/multipath/multipath_mode.h \
	include/dtlsvpn/multipath/packet_number.h \
	include/dtlsvpn/multipath/path_selection.h src/multipath/path_selection.c \
	src/multipath/path_copies.c src/multipath/path_survey.c src/multipath/subflow_use.h \
	include/dtlsvpn/multipath/path_set.h \
	include/dtlsvpn/multipath/reorder.h src/multipath/reorder.c \
	include/dtlsvpn/multipath/scheduler.h src/multipath/scheduler.c \
	include/dtlsvpn/multipath/tcp_fallback.h src/multipath/tcp_fallback.c \
	include/dtlsvpn/multipath/transport_rank.h src/multipath/transport_rank.c

libpacket_a_SOURCES = \
	include/dtlsvpn/packet/acl.h src/packet/acl.c \
	include/dtlsvpn/packet/checksum.h src/packet/checksum.c \
	include/dtlsvpn/packet/coalesce.h src/packet/coalesce.c \
	include/dtlsvpn/packet/conntrack.h src/packet/conntrack.c \
	include/dtlsvpn/packet/ecn.h src/packet/ecn.c \
	include/dtlsvpn/packet/filter.h src/packet/filter.c \
	include/dtlsvpn/packet/framing.h \
	include/dtlsvpn/packet/headers.h src/packet/headers.c \
	include/dtlsvpn/packet/ip.h src/packet/ip.c \
	src/packet/layout.h \
	include/dtlsvpn/packet/prefix_table.h src/packet/prefix_table.c \
	include/dtlsvpn/packet/reassembly.h src/packet/reassembly.c \
	include/dtlsvpn/packet/segment.h src/packet/segment.c

libtunnel_a_SOURCES = \
	src/tunnel/access_control.h src/tunnel/access_control.c \
	src/tunnel/admission.h src/tunnel/admission.c \
	include/dtlsvpn/tunnel/client.h src/tunnel/client.c \
	src/tunnel/client_node.c \
	src/tunnel/client_bond.c src/tunnel/client_paths.c \
	src/tunnel/client_spaces.c src/tunnel/connection_space.c \
	src/tunnel/client_express.c \
	src/tunnel/client_receive.c \
	src/tunnel/client_rotation.c \
	src/tunnel/client_state.h \
	src/tunnel/client_tcp.c \
	include/dtlsvpn/tunnel/connection.h src/tunnel/connection.c \
	src/tunnel/connection_ack.c \
	src/tunnel/connection_control.c \
	src/tunnel/connection_heartbeat.c \
	src/tunnel/connection_receive.c \
	src/tunnel/connection_record.c \
	src/tunnel/connection_send.c \
	src/tunnel/connector.h src/tunnel/connector.c \
	src/tunnel/crl_transfer.h src/tunnel/crl_transfer.c \
	include/dtlsvpn/tunnel/io.h \
	include/dtlsvpn/tunnel/keyring.h src/tunnel/keyring.c \
	include/dtlsvpn/tunnel/layer_stack.h src/tunnel/layer_stack.c \
	include/dtlsvpn/tunnel/layered_handshake.h src/tunnel/layered_handshake.c \
	src/tunnel/listener.h src/tunnel/listener.c \
	include/dtlsvpn/tunnel/message.h src/tunnel/message.c \
	include/dtlsvpn/tunnel/number_space.h src/tunnel/number_space.c \
	src/tunnel/peer.h src/tunnel/peer.c \
	src/tunnel/peer_bond.c src/tunnel/peer_heartbeat.c \
	src/tunnel/peer_migration.c \
	src/tunnel/peer_receive.c \
	src/tunnel/peer_streams.c \
	include/dtlsvpn/tunnel/ping_session.h src/tunnel/ping_session.c \
	src/tunnel/registry.h src/tunnel/registry.c \
	src/tunnel/former_names.h src/tunnel/former_names.c \
	src/tunnel/rekey.h src/tunnel/rekey.c \
	include/dtlsvpn/tunnel/rotation.h src/tunnel/rotation.c src/tunnel/rotation_follow.c \
	include/dtlsvpn/tunnel/server.h src/tunnel/server.c \
	src/tunnel/server_state.h \
	src/tunnel/server_clients.c src/tunnel/server_drain.c src/tunnel/server_steering.c \
	include/dtlsvpn/tunnel/steering.h src/tunnel/steering.c \
	include/dtlsvpn/tunnel/settings.h src/tunnel/settings.c \
	src/tunnel/settings_client.h src/tunnel/settings_client.c \
	include/dtlsvpn/tunnel/status.h src/tunnel/status.c

libconfig_a_SOURCES = \
	src/config/address_pool.h src/config/address_pool.c \
	include/dtlsvpn/config/authorities.h src/config/authorities.c \
	include/dtlsvpn/config/clients.h src/config/clients.c \
	src/config/clients_refresh.c \
	include/dtlsvpn/config/former_keys.h src/config/former_keys.c \
	src/config/ini_edit.c \
	include/dtlsvpn/config/config.h src/config/config.c \
	src/config/conflicts.h src/config/conflicts.c \
	include/dtlsvpn/config/contexts.h src/config/contexts.c \
	src/config/decode.h src/config/decode.c \
	include/dtlsvpn/config/enrolment.h src/config/enrolment.c \
	include/dtlsvpn/config/expiry.h src/config/expiry.c \
	include/dtlsvpn/config/file_check.h src/config/file_check.c \
	include/dtlsvpn/config/file_snapshot.h src/config/file_snapshot.c \
	src/config/identities.h src/config/identities.c \
	src/config/hosts.h src/config/hosts.c \
	include/dtlsvpn/config/ini.h src/config/ini.c \
	src/config/ini_apply.c \
	src/config/ini_read.c \
	src/config/ini_write.c \
	src/config/key_reuse.h src/config/key_reuse.c \
	include/dtlsvpn/config/layers.h src/config/layers.c \
	include/dtlsvpn/config/lenient_read.h src/config/lenient_read.c \
	include/dtlsvpn/config/parse.h \
	include/dtlsvpn/config/passphrase_source.h \
	src/config/pem.h src/config/pem.c \
	src/config/pem_read.c \
	include/dtlsvpn/config/privileged_settings.h src/config/privileged_settings.c \
	include/dtlsvpn/config/quota.h src/config/quota.c \
	src/config/settings_table.h src/config/settings_table.c \
	src/config/rotation_settings.h src/config/rotation_settings.c \
	include/dtlsvpn/config/subjects.h src/config/subjects.c \
	src/config/text.h src/config/text.c \
	src/config/value.h src/config/value.c \
	src/config/value_access.c \
	src/config/value_exceptions.c \
	src/config/value_layer.c \
	src/config/value_rate.c \
	src/config/value_prefix.c \
	src/config/value_tcp.c

# tpm2-tss and libnftables are loaded when they are needed, and not linked.
libseal_a_SOURCES = \
	src/seal/cipher.h src/seal/cipher.c \
	src/seal/header.h src/seal/header.c \
	src/seal/key_wrapping.h src/seal/key_wrapping.c \
	include/dtlsvpn/seal/passphrase.h src/seal/passphrase.c \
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

libstate_a_SOURCES = \
	include/dtlsvpn/state/learned.h src/state/learned.c \
	include/dtlsvpn/state/receipts.h src/state/receipts.c

libhost_a_SOURCES = \
	include/dtlsvpn/host/dbus/network_manager.h \
	include/dtlsvpn/host/dns/dns_filter.h src/host/dns/dns_filter.c \
	include/dtlsvpn/host/dns/dns_manager.h src/host/dns/dns_manager.c \
	include/dtlsvpn/host/dns/link_servers.h src/host/dns/link_servers.c \
	include/dtlsvpn/host/dns/lookup_routes.h src/host/dns/lookup_routes.c \
	include/dtlsvpn/host/dns/name_sources.h src/host/dns/name_sources.c \
	src/host/dns/resolvconf.h src/host/dns/resolvconf.c \
	include/dtlsvpn/host/dns/resolver.h src/host/dns/resolver.c \
	include/dtlsvpn/host/firewall/balancer.h src/host/firewall/balancer.c \
	include/dtlsvpn/host/firewall/client_firewall.h src/host/firewall/client_firewall.c \
	include/dtlsvpn/host/firewall/firewall_check.h src/host/firewall/firewall_check.c \
	src/host/firewall/firewall_match.h src/host/firewall/firewall_match.c \
	src/host/firewall/firewall_remedy.c \
	src/host/firewall/forward_filter.h src/host/firewall/forward_filter.c \
	include/dtlsvpn/host/firewall/forwarding.h src/host/firewall/forwarding.c \
	include/dtlsvpn/host/firewall/leak_filter.h src/host/firewall/leak_filter.c \
	src/host/firewall/leak_filter_rules.h src/host/firewall/leak_filter_rules.c \
	include/dtlsvpn/host/firewall/nftables.h src/host/firewall/nftables.c \
	src/host/firewall/nftables_child.h src/host/firewall/nftables_child.c \
	src/host/firewall/nftables_json.h \
	include/dtlsvpn/host/firewall/owned_table.h src/host/firewall/owned_table.c \
	include/dtlsvpn/host/firewall/ruleset_monitor.h src/host/firewall/ruleset_monitor.c \
	include/dtlsvpn/host/firewall/server_firewall.h src/host/firewall/server_firewall.c \
	src/host/firewall/sysctl_backup.h src/host/firewall/sysctl_backup.c \
	include/dtlsvpn/host/io/clock.h src/host/io/clock.c \
	include/dtlsvpn/host/io/atomic_write.h src/host/io/atomic_write.c \
	include/dtlsvpn/host/io/control_folder.h src/host/io/control_folder.c \
	include/dtlsvpn/host/io/control_socket.h src/host/io/control_socket.c \
	include/dtlsvpn/host/io/folder.h src/host/io/folder.c \
	include/dtlsvpn/host/io/last_seen.h src/host/io/last_seen.c \
	include/dtlsvpn/host/io/http_proxy.h src/host/io/http_proxy.c \
	include/dtlsvpn/host/io/ipc_channel.h src/host/io/ipc_channel.c \
	src/host/io/client_port.h src/host/io/client_port.c \
	include/dtlsvpn/host/io/router_discovery.h src/host/io/router_discovery.c \
	include/dtlsvpn/host/io/socket_options.h \
	include/dtlsvpn/host/io/steering.h src/host/io/steering.c \
	include/dtlsvpn/host/io/sysctl.h src/host/io/sysctl.c \
	include/dtlsvpn/host/io/tcp.h src/host/io/tcp_open.c \
	include/dtlsvpn/host/io/tcp_stream.h src/host/io/tcp_stream.c \
	src/host/io/tcp_stream_data.c src/host/io/tcp_stream_state.h \
	include/dtlsvpn/host/io/tun.h src/host/io/tun.c \
	include/dtlsvpn/host/io/udp.h \
	src/host/io/udp_message.h \
	src/host/io/udp_open.c \
	src/host/io/udp_receive.c \
	src/host/io/udp_send.c \
	include/dtlsvpn/host/mark.h \
	include/dtlsvpn/host/link_set.h \
	include/dtlsvpn/host/netlink/bypass_route.h src/host/netlink/bypass_route.c \
	include/dtlsvpn/host/netlink/client_route.h src/host/netlink/client_route.c \
	include/dtlsvpn/host/netlink/closed_network.h src/host/netlink/closed_network.c \
	include/dtlsvpn/host/netlink/interface.h src/host/netlink/interface.c \
	src/host/netlink/link_kind.h src/host/netlink/link_kind.c \
	src/host/netlink/link_policy.h src/host/netlink/link_policy.c \
	include/dtlsvpn/host/netlink/local_networks.h src/host/netlink/local_networks.c \
	src/host/netlink/mobile_device.h src/host/netlink/mobile_device.c \
	include/dtlsvpn/host/netlink/neighbours.h src/host/netlink/neighbours.c \
	src/host/netlink/netlink.h src/host/netlink/netlink.c \
	include/dtlsvpn/host/netlink/network_state.h src/host/netlink/network_state.c \
	include/dtlsvpn/host/netlink/policy_routing.h src/host/netlink/policy_routing.c \
	include/dtlsvpn/host/netlink/return_route.h src/host/netlink/return_route.c \
	src/host/netlink/link_routes.h src/host/netlink/link_routes.c \
	src/host/netlink/route_lookup.h src/host/netlink/route_lookup.c \
	include/dtlsvpn/host/netlink/routing_rule.h src/host/netlink/routing_rule.c \
	include/dtlsvpn/host/netlink/socket_diag.h src/host/netlink/socket_diag.c \
	src/host/netlink/tcp_opener.h src/host/netlink/tcp_opener.c \
	src/host/netlink/uplink_monitor.c \
	src/host/netlink/uplink_rank.h src/host/netlink/uplink_rank.c \
	include/dtlsvpn/host/netlink/uplinks.h src/host/netlink/uplinks.c \
	include/dtlsvpn/host/policy/host_plan.h src/host/policy/host_plan.c \
	src/host/policy/link_roles.h src/host/policy/link_roles.c \
	src/host/policy/plan_filter.c \
	src/host/policy/plan_routes.c \
	src/host/policy/plan_rules.c \
	src/host/policy/planner.h \
	include/dtlsvpn/host/process/child.h src/host/process/child.c \
	include/dtlsvpn/host/process/nested_loop.h src/host/process/nested_loop.c \
	include/dtlsvpn/host/process/privilege.h src/host/process/privilege.c \
	include/dtlsvpn/host/process/process_network.h src/host/process/process_network.c \
	include/dtlsvpn/host/process/program.h src/host/process/program.c \
	include/dtlsvpn/host/process/sandbox.h src/host/process/sandbox.c \
	include/dtlsvpn/host/process/sd_notify.h src/host/process/sd_notify.c
# libsystemd is loaded when it is needed, and not linked.
if HAVE_DBUS
libhost_a_SOURCES += \
	src/host/dbus/drop_in.h src/host/dbus/drop_in.c \
	src/host/dbus/network_manager.c \
	src/host/dbus/nm_client.h src/host/dbus/nm_client.c
else
libhost_a_SOURCES += src/host/dbus/network_manager_absent.c
endif

libdoctor_a_SOURCES = \
	include/dtlsvpn/doctor/config_checks.h src/doctor/config_checks.c \
	include/dtlsvpn/doctor/dns_findings.h \
	include/dtlsvpn/doctor/firewall_survey.h src/doctor/firewall_survey.c \
	include/dtlsvpn/doctor/gateway_checks.h src/doctor/gateway_checks.c \
	src/doctor/route_conflicts.h src/doctor/route_conflicts.c

libforward_a_SOURCES = \
	include/dtlsvpn/forward/forwarder.h src/forward/forwarder.c \
	include/dtlsvpn/forward/socks.h src/forward/socks.c \
	include/dtlsvpn/forward/spec.h src/forward/spec.c \
	src/forward/acceptor.h src/forward/acceptor.c \
	src/forward/dial.h src/forward/dial.c \
	src/forward/forward.h src/forward/forward.c \
	src/forward/sctp_relay.h src/forward/sctp_relay.c \
	src/forward/socket_pair.h src/forward/socket_pair.c \
	src/forward/socks_session.h src/forward/socks_session.c \
	src/forward/tcp_relay.h src/forward/tcp_relay.c \
	src/forward/udp_relay.h src/forward/udp_relay.c

## Programs

dtlsvpnd_SOURCES = \
	src/daemon/client_table.h src/daemon/client_table.c \
	src/daemon/dns_proxy.h src/daemon/dns_proxy.c \
	src/daemon/hook_event.h src/daemon/hook_event.c \
	src/daemon/ipc.h \
	src/daemon/ipc_layer.h src/daemon/ipc_layer.c \
	src/daemon/ipc_lookup.h \
	src/daemon/ipc_nat64.h src/daemon/ipc_nat64.c \
	src/daemon/ipc_portal.h \
	src/daemon/ipc_quota.h \
	src/daemon/ipc_rootless.h \
	src/daemon/process.h src/daemon/process.c \
	src/daemon/usage.h src/daemon/usage.c \
	src/cmd/dtlsvpnd/main.c \
	src/daemon/supervisor/advertisement_cache.h src/daemon/supervisor/advertisement_cache.c \
	src/daemon/supervisor/bypass_sockets.h src/daemon/supervisor/bypass_sockets.c \
	src/daemon/supervisor/ca_reader.h src/daemon/supervisor/ca_reader.c \
	src/daemon/supervisor/ca_watch.h src/daemon/supervisor/ca_watch.c \
	src/daemon/supervisor/client_setup.h src/daemon/supervisor/client_setup.c \
	src/daemon/supervisor/clients_watch.h src/daemon/supervisor/clients_watch.c \
	src/daemon/supervisor/config_loader.h src/daemon/supervisor/config_loader.c \
	src/daemon/supervisor/control_server.h src/daemon/supervisor/control_server.c \
	src/daemon/supervisor/crl_store.h src/daemon/supervisor/crl_store.c \
	src/daemon/supervisor/dns_listener.h src/daemon/supervisor/dns_listener.c \
	src/daemon/supervisor/dns_setup.h src/daemon/supervisor/dns_setup.c \
	src/daemon/supervisor/firewall_monitor.h src/daemon/supervisor/firewall_monitor.c \
	src/daemon/supervisor/forwarding_setup.h src/daemon/supervisor/forwarding_setup.c \
	src/daemon/supervisor/gateway.h src/daemon/supervisor/gateway.c \
	src/daemon/supervisor/hook_runner.h src/daemon/supervisor/hook_runner.c \
	src/daemon/supervisor/hooks.h src/daemon/supervisor/hooks.c \
	src/daemon/supervisor/host_report.h src/daemon/supervisor/host_report.c \
	src/daemon/supervisor/host_setup.h src/daemon/supervisor/host_setup.c \
	src/daemon/supervisor/inbound_rules.h src/daemon/supervisor/inbound_rules.c \
	src/daemon/supervisor/invocation.h src/daemon/supervisor/invocation.c \
	src/daemon/supervisor/kill_switch.h src/daemon/supervisor/kill_switch.c \
	src/daemon/supervisor/leak_protection.h src/daemon/supervisor/leak_protection.c \
	src/daemon/supervisor/lookup_sockets.h src/daemon/supervisor/lookup_sockets.c \
	src/daemon/supervisor/learned_store.h src/daemon/supervisor/learned_store.c \
	src/daemon/supervisor/namespace_setup.h src/daemon/supervisor/namespace_setup.c \
	src/daemon/supervisor/nat64_discovery.h src/daemon/supervisor/nat64_discovery.c \
	src/daemon/supervisor/nat64_link.h src/daemon/supervisor/nat64_link.c \
	src/daemon/supervisor/neighbour_watch.h src/daemon/supervisor/neighbour_watch.c \
	src/daemon/supervisor/node_routes.h src/daemon/supervisor/node_routes.c \
	src/daemon/supervisor/query_sockets.h src/daemon/supervisor/query_sockets.c \
	src/daemon/supervisor/network_manager_watch.h src/daemon/supervisor/network_manager_watch.c \
	src/daemon/supervisor/quota_store.h src/daemon/supervisor/quota_store.c \
	src/daemon/supervisor/restart_needed.h src/daemon/supervisor/restart_needed.c \
	src/daemon/supervisor/rootless_limits.h src/daemon/supervisor/rootless_limits.c \
	src/daemon/supervisor/server_setup.h src/daemon/supervisor/server_setup.c \
	src/daemon/supervisor/settings_check.h src/daemon/supervisor/settings_check.c \
	src/daemon/supervisor/supervisor.h src/daemon/supervisor/supervisor.c \
	src/daemon/supervisor/tcp_routes.h src/daemon/supervisor/tcp_routes.c \
	src/daemon/supervisor/timer.h \
	src/daemon/supervisor/tpm_signing.h src/daemon/supervisor/tpm_signing.c \
	src/daemon/supervisor/uplink_sockets.h src/daemon/supervisor/uplink_sockets.c \
	src/daemon/supervisor/usage_file.h src/daemon/supervisor/usage_file.c \
	src/daemon/ipc_last_seen.h \
	src/daemon/supervisor/last_seen_store.h src/daemon/supervisor/last_seen_store.c \
	src/daemon/supervisor/watchdog.h src/daemon/supervisor/watchdog.c \
	src/daemon/supervisor/worker_process.h src/daemon/supervisor/worker_process.c \
	src/daemon/supervisor/workers_setup.h src/daemon/supervisor/workers_setup.c \
	src/daemon/supervisor/worker_setup.h src/daemon/supervisor/worker_setup.c \
	src/daemon/worker/data_thread.h src/daemon/worker/data_thread.c \
	src/daemon/worker/data_threads.h src/daemon/worker/data_threads.c \
	src/daemon/worker/doctor_hint.h src/daemon/worker/doctor_hint.c \
	src/daemon/worker/endpoint_resolver.h src/daemon/worker/endpoint_resolver.c \
	src/daemon/worker/event_log.h src/daemon/worker/event_log.c \
	src/daemon/worker/client_changes.h src/daemon/worker/client_changes.c \
	src/daemon/worker/last_seen_report.h src/daemon/worker/last_seen_report.c \
	src/daemon/worker/refusal_limit.h src/daemon/worker/refusal_limit.c \
	src/daemon/worker/handshake_threads.h src/daemon/worker/handshake_threads.c \
	src/daemon/worker/health.h src/daemon/worker/health.c \
	src/daemon/worker/hook_queue.h src/daemon/worker/hook_queue.c \
	src/daemon/worker/io_loop.h src/daemon/worker/io_loop.c \
	src/daemon/worker/layer_contexts.h src/daemon/worker/layer_contexts.c \
	src/daemon/worker/metered_log.h src/daemon/worker/metered_log.c \
	src/daemon/worker/nat64_resolver.h src/daemon/worker/nat64_resolver.c \
	src/daemon/worker/node_drain.h src/daemon/worker/node_drain.c \
	src/daemon/worker/path_offers.h src/daemon/worker/path_offers.c \
	src/daemon/worker/pref64.h src/daemon/worker/pref64.c \
	src/daemon/worker/portal_watch.h src/daemon/worker/portal_watch.c \
	src/daemon/worker/quota_meter.h src/daemon/worker/quota_meter.c \
	src/daemon/worker/runtime.h src/daemon/worker/runtime.c \
	src/daemon/worker/rotation_relay.h src/daemon/worker/rotation_relay.c \
	src/daemon/worker/status_json.h src/daemon/worker/status_json.c \
	src/daemon/worker/streams.h src/daemon/worker/streams.c \
	src/daemon/worker/subscribers.h src/daemon/worker/subscribers.c \
	src/daemon/worker/tcp_admission.h src/daemon/worker/tcp_admission.c \
	src/daemon/worker/tcp_dialler.h src/daemon/worker/tcp_dialler.c \
	src/daemon/worker/tcp_listener.h src/daemon/worker/tcp_listener.c \
	src/daemon/worker/thread_message.h \
	src/daemon/worker/thread_queue.h src/daemon/worker/thread_queue.c \
	src/daemon/worker/worker.h src/daemon/worker/worker.c
dtlsvpnd_LDADD = \
	libdoctor.a libstate.a libseal.a libconfig.a libhost.a $(CORE_LIBS) $(JANSSON_LIBS) $(OPENSSL_LIBS) \
	$(LIBNL_LIBS) $(CARES_LIBS) $(EV_LIBS) $(CAPNG_LIBS) $(SECCOMP_LIBS)

borrowed_by_doctor = \
	src/cmd/dtlsvpn-ping/diagnose.c src/cmd/dtlsvpn-ping/nat64_lookup.c \
	src/cmd/dtlsvpn-ping/report.c src/cmd/dtlsvpn-ping/run.c src/cmd/dtlsvpn-ping/statistics.c \
	src/cmd/dtlsvpn-ping/target.c src/daemon/supervisor/query_sockets.c \
	src/daemon/supervisor/usage_file.c src/daemon/usage.c

dtlsvpn_SOURCES = \
	src/cmd/dtlsvpn/add.c \
	src/cmd/dtlsvpn/add_report.h src/cmd/dtlsvpn/add_report.c \
	src/cmd/dtlsvpn/client_files.h src/cmd/dtlsvpn/client_files.c \
	src/cmd/dtlsvpn/running_server.h src/cmd/dtlsvpn/running_server.c \
	src/cmd/dtlsvpn/new_client.h \
	src/cmd/dtlsvpn/balancer_command.c \
	src/cmd/dtlsvpn/browser.h src/cmd/dtlsvpn/browser.c \
	src/cmd/dtlsvpn/bypass.h src/cmd/dtlsvpn/bypass.c \
	src/cmd/dtlsvpn/bypass_command.c \
	src/cmd/dtlsvpn/calling_user.h src/cmd/dtlsvpn/calling_user.c \
	src/cmd/dtlsvpn/certificates.h src/cmd/dtlsvpn/certificates.c \
	src/cmd/dtlsvpn/command.h \
	src/cmd/dtlsvpn/control_client.h src/cmd/dtlsvpn/control_client.c \
	src/cmd/dtlsvpn/doctor.h src/cmd/dtlsvpn/doctor.c \
	src/cmd/dtlsvpn/doctor_daemon.c \
	src/cmd/dtlsvpn/doctor_dns.c \
	src/cmd/dtlsvpn/doctor_links.c \
	src/cmd/dtlsvpn/doctor_load.c \
	src/cmd/dtlsvpn/doctor_lookup.h src/cmd/dtlsvpn/doctor_lookup.c \
	src/cmd/dtlsvpn/doctor_mtu.c \
	src/cmd/dtlsvpn/doctor_probe.h src/cmd/dtlsvpn/doctor_probe.c \
	src/cmd/dtlsvpn/doctor_quota.h src/cmd/dtlsvpn/doctor_quota.c \
	src/cmd/dtlsvpn/doctor_report.h src/cmd/dtlsvpn/doctor_report.c \
	src/cmd/dtlsvpn/doctor_server.c \
	$(borrowed_by_doctor) \
	src/cmd/dtlsvpn/down.c \
	src/cmd/dtlsvpn/event_loop.h src/cmd/dtlsvpn/event_loop.c \
	src/cmd/dtlsvpn/files.h src/cmd/dtlsvpn/files.c \
	src/cmd/dtlsvpn/forward_command.c \
	src/cmd/dtlsvpn/forward_process.h src/cmd/dtlsvpn/forward_process.c \
	src/cmd/dtlsvpn/graphs.h src/cmd/dtlsvpn/graphs.c \
	src/cmd/dtlsvpn/help.h src/cmd/dtlsvpn/help.c \
	src/cmd/dtlsvpn/history.h src/cmd/dtlsvpn/history.c \
	src/cmd/dtlsvpn/import.c \
	src/cmd/dtlsvpn/init.c \
	src/cmd/dtlsvpn/inner_packet.h src/cmd/dtlsvpn/inner_packet.c \
	src/cmd/dtlsvpn/keys.h src/cmd/dtlsvpn/keys.c \
	src/cmd/dtlsvpn/list.c \
	src/cmd/dtlsvpn/list_table.h src/cmd/dtlsvpn/list_table.c \
	src/cmd/dtlsvpn/main.c \
	src/cmd/dtlsvpn/metrics.h src/cmd/dtlsvpn/metrics.c \
	src/cmd/dtlsvpn/metrics_command.c \
	src/cmd/dtlsvpn/metrics_http.h src/cmd/dtlsvpn/metrics_http.c \
	src/cmd/dtlsvpn/name_service.h src/cmd/dtlsvpn/name_service.c \
	src/cmd/dtlsvpn/namespace.h src/cmd/dtlsvpn/namespace.c \
	src/cmd/dtlsvpn/namespace_cleaner.h src/cmd/dtlsvpn/namespace_cleaner.c \
	src/cmd/dtlsvpn/orphaned_kill_switch.h src/cmd/dtlsvpn/orphaned_kill_switch.c \
	src/cmd/dtlsvpn/outside.h src/cmd/dtlsvpn/outside.c \
	src/cmd/dtlsvpn/ping_relay.h src/cmd/dtlsvpn/ping_relay.c \
	src/cmd/dtlsvpn/portal.c \
	src/cmd/dtlsvpn/preset.h src/cmd/dtlsvpn/preset.c \
	src/cmd/dtlsvpn/private_tunnel.h src/cmd/dtlsvpn/private_tunnel.c \
	src/cmd/dtlsvpn/profile_summary.h src/cmd/dtlsvpn/profile_summary.c \
	src/cmd/dtlsvpn/relay.h src/cmd/dtlsvpn/relay.c \
	src/cmd/dtlsvpn/relay_filter.h src/cmd/dtlsvpn/relay_filter.c \
	src/cmd/dtlsvpn/request.c \
	src/cmd/dtlsvpn/revoke.c \
	src/cmd/dtlsvpn/rotate.c src/cmd/dtlsvpn/next_settings.h src/cmd/dtlsvpn/next_settings.c src/cmd/dtlsvpn/server_file.h src/cmd/dtlsvpn/server_file.c \
	src/cmd/dtlsvpn/rootless_daemon.h src/cmd/dtlsvpn/rootless_daemon.c \
	src/cmd/dtlsvpn/run_command.c \
	src/cmd/dtlsvpn/screen.h src/cmd/dtlsvpn/screen.c \
	src/cmd/dtlsvpn/seal.c \
	src/cmd/dtlsvpn/signal_relay.h src/cmd/dtlsvpn/signal_relay.c \
	src/cmd/dtlsvpn/sparkline.h src/cmd/dtlsvpn/sparkline.c \
	src/cmd/dtlsvpn/status.c \
	src/cmd/dtlsvpn/status_fields.h src/cmd/dtlsvpn/status_fields.c \
	src/cmd/dtlsvpn/status_quotas.h src/cmd/dtlsvpn/status_quotas.c \
	src/cmd/dtlsvpn/status_text.h src/cmd/dtlsvpn/status_text.c \
	src/cmd/dtlsvpn/syn_hold.h src/cmd/dtlsvpn/syn_hold.c \
	src/cmd/dtlsvpn/unsent_data.h src/cmd/dtlsvpn/unsent_data.c \
	src/cmd/dtlsvpn/user_program.h src/cmd/dtlsvpn/user_program.c
dtlsvpn_LDADD = \
	libforward.a libdoctor.a libstate.a libseal.a libconfig.a libhost.a $(CORE_LIBS) $(JANSSON_LIBS) \
	$(OPENSSL_LIBS) $(LIBNL_LIBS) $(CARES_LIBS) $(EV_LIBS) $(CAPNG_LIBS) $(SECCOMP_LIBS) -lm

dtlsvpn_ping_SOURCES = \
	src/cmd/dtlsvpn-ping/diagnose.c \
	src/cmd/dtlsvpn-ping/main.c \
	src/cmd/dtlsvpn-ping/nat64_lookup.h src/cmd/dtlsvpn-ping/nat64_lookup.c \
	src/cmd/dtlsvpn-ping/options.h src/cmd/dtlsvpn-ping/options.c \
	src/cmd/dtlsvpn-ping/report.h src/cmd/dtlsvpn-ping/report.c \
	src/cmd/dtlsvpn-ping/run.h src/cmd/dtlsvpn-ping/run.c \
	src/cmd/dtlsvpn-ping/statistics.h src/cmd/dtlsvpn-ping/statistics.c \
	src/cmd/dtlsvpn-ping/target.h src/cmd/dtlsvpn-ping/target.c
dtlsvpn_ping_LDADD = \
	libstate.a libseal.a libconfig.a libhost.a $(CORE_LIBS) $(JANSSON_LIBS) $(OPENSSL_LIBS) \
	$(LIBNL_LIBS) $(EV_LIBS) -lm

dtlsvpn_trace_SOURCES = \
	src/trace/capture.h src/trace/capture.c \
	src/cmd/dtlsvpn-trace/main.c
dtlsvpn_trace_LDADD = libtrace.a $(CORE_LIBS) $(PCAP_LIBS) $(JANSSON_LIBS) $(OPENSSL_LIBS) \
	$(CAPNG_LIBS)

# The rest of dtlsvpn-trace is a library, for the tests.
libtrace_a_SOURCES = \
	src/trace/bonds.c \
	src/trace/conversation.h src/trace/conversation.c \
	src/trace/exchange.h src/trace/exchange.c \
	src/trace/generation.h src/trace/generation.c \
	src/trace/handovers.c \
	src/trace/handshakes.c \
	src/trace/hellos.h src/trace/hellos.c \
	src/trace/index.h src/trace/index.c \
	src/trace/keylog.h src/trace/keylog.c \
	src/trace/layers.c \
	src/trace/limits.h \
	src/trace/numbering.h src/trace/numbering.c \
	src/trace/path_messages.c \
	src/trace/pending.c \
	src/trace/records.c \
	src/trace/round_trips.c \
	src/trace/summary.c \
	src/trace/timeline.h src/trace/timeline.c \
	src/trace/tracer.h src/trace/tracer.c \
	src/trace/tracer_state.h

if HAVE_PCAP
bin_PROGRAMS += dtlsvpn-trace
dist_man_MANS += doc/dtlsvpn-trace.1
libtrace_a_SOURCES += src/trace/frame.h src/trace/frame.c
endif

## What is installed beside the programs

unitdir = $(prefix)/lib/systemd/system
sysusersdir = $(prefix)/lib/sysusers.d
completiondir = $(datadir)/bash-completion/completions
examplesdir = $(docdir)/examples
dist_examples_DATA = \
	doc/examples/bird-node.conf doc/examples/bird-router.conf doc/examples/keepalived.conf \
	doc/examples/passphrase.drop-in doc/examples/router.conf \
	doc/examples/server.conf
dist_examples_SCRIPTS = doc/examples/log-hook

dist_pkgdata_DATA = \
	src/share/alerts.yml src/share/apparmor-profile src/share/dashboard.json src/share/prometheus.yml

units = dtlsvpnd@.service dtlsvpn-kill-switch@.service dtlsvpn-metrics.socket \
	dtlsvpn-metrics@.service

# The units are filled in only now, since `make install prefix=DIR` may move the programs.
install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(unitdir)' '$(DESTDIR)$(sysusersdir)' '$(DESTDIR)$(completiondir)'
	for unit in $(units); do \
		sed -e 's|[@]sbindir[@]|$(sbindir)|g' -e 's|[@]sysconfdir[@]|$(sysconfdir)|g' \
			-e 's|[@]runstatedir[@]|$(runstatedir)|g' -e 's|[@]docdir[@]|$(docdir)|g' \
			-e 's|[@]bindir[@]|$(bindir)|g' \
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
