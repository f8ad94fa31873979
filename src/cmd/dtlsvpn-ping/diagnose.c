/* Tells the failures apart: for each, a name for scripts and a message with the remedy. */
#include "statistics.h"

#include <errno.h>
#include <stdlib.h>

#define FAILURE(name, ...) (error_set(error, EXIT_FAILURE, __VA_ARGS__), name)

static const char *diagnose_handshake(const struct statistics *stats, const char *server,
                                      struct error *error)
{
    const struct handshake_failure *failure = &stats->outcome.failure;
    bool has_profile = stats->options->profile != NULL;
    switch (failure->fault) {
    case FAULT_KEY_REFUSED:
        if (!has_profile)
            return FAILURE("key_refused",
                           "%s refuses a client without a key; give one with --profile", server);
        return FAILURE("key_refused",
                       "%s refuses this profile's key, which is unknown or revoked there, "
                       "or has expired; get a new profile from `dtlsvpn add` on the server",
                       server);
    case FAULT_CERTIFICATE_REFUSED:
        return FAILURE("key_refused", "%s: %s", server, failure->reason);
    case FAULT_DATES:
        return FAILURE("untrusted", "%s: %s", server, failure->reason);
    case FAULT_WRONG_KEY:
        return FAILURE("wrong_key",
                       "%s has the %s, not the pinned one; this is another server, or it was "
                       "set up anew and you need its new %s",
                       server, failure->reason, has_profile ? "profile" : "fingerprint");
    case FAULT_UNTRUSTED:
        if (has_profile)
            return FAILURE("untrusted",
                           "the certificate of %s is not trusted: %s; check the profile's ca and "
                           "server-name, and that the certificate is for servers",
                           server, failure->reason);
        return FAILURE("untrusted",
                       "the certificate of %s is not trusted for %s: %s; say whom to trust with "
                       "--profile, --ca or --fingerprint, or use --insecure",
                       server, stats->target->server->name, failure->reason);
    default:
        return FAILURE("handshake_failed", "the handshake with %s failed: %s", server,
                       failure->reason);
    }
}

static const char *diagnose_silence(const struct statistics *stats, const char *server,
                                    const char *remedy, struct error *error)
{
    const struct target *target = stats->target;
    bool filtered =
        target->not_preferred && !stats->has_return_route && target->uplink.remote.ip.version == 4;
    const char *usual =
        target->tcp
            ? "check the address, that the server runs, and that firewalls pass its TCP port"
            : "check the address, that the server runs, and that firewalls pass its UDP port";
    return FAILURE(
        "no_answer", "no answer from %s through %s; %s%s", server, target->uplink.name,
        remedy ?: usual,
        filtered ? "; with rp_filter=1, this host drops answers on any link but the preferred one, "
                   "unless dtlsvpn-ping runs as root"
                 : "");
}

static const char *diagnose_closed_port(const struct statistics *stats, const char *server,
                                        const char *remedy, struct error *error)
{
    const char *usual = stats->target->tcp
                            ? "check its number, that the server runs and has a 'tcp-port', and "
                              "that no firewall or kill switch refuses it"
                            : "check its number, and that the server runs";
    return FAILURE("port_closed", "the port is closed at %s; %s", server, remedy ?: usual);
}

/* No DTLS server has answered over TCP, so the cause is in how far the stream has come. */
static const char *diagnose_stream(const struct statistics *stats, const char *server,
                                   const char *remedy, struct error *error)
{
    const char *problem = stats->stream.problem;
    if (stats->stream.reached == TCP_STREAM_OPEN)
        return FAILURE("not_dtls", "%s answers with TLS, but with no DTLS inside it%s%s; %s",
                       server, stats->stream.closed ? ": " : "",
                       stats->stream.closed ? problem : "",
                       remedy
                           ?: "another service has that port, or a web server that shares it "
                              "needs another 'sni'");
    if (stats->stream.reached == TCP_STREAM_HANDSHAKING)
        return FAILURE("tls_failed", "%s takes the connection, but: %s; %s", server, problem,
                       remedy ?: "another service has that port, or the network interferes");
    if (target_has_proxy(stats->target))
        return FAILURE("proxy_failed", "cannot connect to %s: %s", server, problem);
    if (!stats->stream.closed)
        return diagnose_silence(stats, server, remedy, error);
    if (strcmp(problem, strerror(ECONNREFUSED)) == 0)
        return diagnose_closed_port(stats, server, remedy, error);
    return FAILURE("no_answer", "cannot connect to %s through %s: %s", server,
                   stats->target->uplink.name, problem);
}

/* No failure has ended it, but it may still have found nothing. */
static const char *diagnose_end(const struct statistics *stats, const char *server,
                                struct error *error)
{
    bool interrupted = stats->outcome.state == PING_UNDER_WAY;
    if (interrupted && (stats->sent == 0 || stats->options->pmtu))
        return FAILURE("interrupted", "stopped before the %s was done",
                       stats->layer_count > 0 ? "search" : "handshake");
    if (stats->received == 0)
        return FAILURE("no_reply", "%s completed the handshake, but answered no heartbeat%s",
                       server,
                       stats->options->size > 0 ? " of that size; --pmtu finds the largest" : "");
    return NULL;
}

static const char *diagnose_state(const struct statistics *stats, const char *remedy,
                                  struct error *error)
{
    struct target_text text = target_text(stats->target);
    const char *server = text.text;
    bool over_tcp = stats->target->tcp != NULL;
    switch (stats->outcome.state) {
    case PING_UNDER_WAY:
    case PING_FINISHED:
        break;
    case PING_NO_ANSWER:
        return over_tcp ? diagnose_stream(stats, server, remedy, error)
                        : diagnose_silence(stats, server, remedy, error);
    case PING_PORT_CLOSED:
        return diagnose_closed_port(stats, server, remedy, error);
    case PING_NOT_DTLS:
        return over_tcp ? diagnose_stream(stats, server, remedy, error)
                        : FAILURE("not_dtls", "%s answers, but not with DTLS; %s", server,
                                  remedy ?: "another service has that port");
    case PING_HANDSHAKE_STALLED:
        return FAILURE("handshake_stalled", "%s began the handshake and then fell silent; %s",
                       server, remedy ?: "the path may lose large packets, or need a longer -W");
    case PING_HANDSHAKE_FAILED:
        return diagnose_handshake(stats, server, error);
    case PING_NO_HEARTBEAT:
        return FAILURE("no_heartbeat",
                       "%s speaks DTLS, but does not offer heartbeats (RFC 6520); they must be "
                       "turned on there",
                       server);
    case PING_SIZE_TOO_SMALL:
        error_set(error, EXIT_USAGE, "-s %u: a heartbeat to %s takes at least %u bytes",
                  stats->options->size, server, stats->outcome.least_size);
        return "size_too_small";
    case PING_CLOSED:
        if (stats->stream.closed)
            return FAILURE("closed", "the connection to %s has ended: %s", server,
                           stats->stream.problem);
        return FAILURE("closed", "%s has closed the connection", server);
    case PING_SEARCH_FAILED:
        return FAILURE("search_failed",
                       "%s no longer answers, or the path carries less than IP requires; try "
                       "single sizes with -s",
                       server);
    }
    return diagnose_end(stats, server, error);
}

const char *diagnose(const struct statistics *stats, const char *remedy, struct error *error)
{
    const char *failure = diagnose_state(stats, remedy, error);
    if (failure && stats->options->profile) { /* other servers have no layers to tell apart */
        struct error cause = *error;
        error_set(error, cause.exit_status, "%s%s", stats->outcome.layer.text, cause.message);
    }
    return failure;
}
