/* Says what was added, what to do next, and what will not work as the administrator may expect. */
#include "add_report.h"

#include "certificates.h"

#include "dtlsvpn/base/libc.h"
#include "dtlsvpn/base/output.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/config/layers.h"
#include "dtlsvpn/config/parse.h"

static void print_steps_for_profile(const struct new_client *new_client,
                                    const struct config *server)
{
    fputs("Next:\n  1. Move ", stderr);
    output_text(new_client->output ? new_client->output : "the profile", stderr);
    fputs(" to the client, by a safe way: whoever has it can connect.\n"
          "  2. Connect from there:  sudo dtlsvpnd ",
          stderr);
    output_shell_word(new_client->output ? base_name(new_client->output) : "FILE", stderr);
    fputc('\n', stderr);
    for (size_t i = 0; i < server->layer_count; i++) {
        bool mapped = ini_find(new_client->record, ini_key("subject", i).text, NULL);
        if (server->layers[i].authorities)
            fprintf(stderr,
                    "Layer %zu uses a CA, so the profile needs two files beside it: a "
                    "certificate from that CA\nfor clientAuth, with %s%s, as %s, and "
                    "its key, as %s.\nOr give them to: dtlsvpn accept PROFILE --cert FILE "
                    "[--key FILE]\n",
                    i + 1, mapped ? "that subject" : "the common name ",
                    mapped ? "" : new_client->name, supplied_file(new_client, i, "crt").text,
                    supplied_file(new_client, i, "key").text);
    }
}

static void print_steps_for_answer(const struct new_client *new_client, const struct config *server)
{
    size_t certificates = 0;
    bool secret = false;
    for (size_t i = 0; i < server->layer_count; i++) {
        certificates += server->layers[i].authorities != NULL;
        secret |= layer_has_psk(&server->layers[i]);
    }
    fprintf(stderr, "The request's fingerprint, which the device has shown too: %s\n",
            pin_text(&new_client->requests.keys[0].pin).text);
    fputs("Next:\n  1. Send ", stderr);
    output_text(new_client->output ? new_client->output : "the answer", stderr);
    fputs(secret ? " to the device, by a safe way: it holds a layer's pre-shared key.\n"
                 : " to the device. It holds no secret, but must arrive unchanged.\n",
          stderr);
    if (!secret)
        fputs("     So its keys will be post-quantum only with OpenSSL 3.5 at both ends.\n",
              stderr);
    if (certificates > 0)
        fputs("     Have the CA sign the request for clientAuth, and send that along.\n", stderr);
    fputs("  2. There:  sudo dtlsvpn accept ", stderr);
    output_shell_word(new_client->output ? base_name(new_client->output) : "FILE", stderr);
    for (size_t i = 0; i < certificates; i++)
        fputs(" --cert CERTIFICATE", stderr);
    fputc('\n', stderr);
}

static void note_what_the_server_lacks(const struct config *server)
{
    if (!server->nat)
        fputs("Note: server.conf lacks 'nat = on', so this client reaches the internet only if you "
              "route\nthe tunnel's networks yourself.\n",
              stderr);
    if (server->dns_count == 0)
        fputs("Note: server.conf has no 'dns', so this client keeps its own name servers, which "
              "it may\nnot reach through the tunnel.\n",
              stderr);
}

/* Whether it has a route to another client's subnet, or both have subnets. */
static bool may_want_other_clients(const struct ini *record, const struct config *server)
{
    for (const struct entry *entry = NULL; (entry = ini_find(record, "route", entry));) {
        struct prefix route;
        if (prefix_parse(entry->value, &route) && clients_behind(server, &route))
            return true;
    }
    bool other_subnets = false;
    for (size_t i = 0; i < server->client_count; i++)
        other_subnets |= server->clients[i].subnets.count > 0;
    return other_subnets && ini_find(record, "subnet", NULL);
}

static void print_values(const char *before, const struct ini *record, const char *key)
{
    fputs(before, stderr);
    for (const struct entry *entry = NULL; (entry = ini_find(record, key, entry));)
        fprintf(stderr, " %s", entry->value);
    fputc('\n', stderr);
}

static void note_what_is_not_allowed(const struct new_client *new_client,
                                     const struct config *server)
{
    const struct allowance *allow = &new_client->client.access.allow;
    if (!allow->restricted)
        return;
    if (new_client->full_tunnel && !allow->internet)
        fputs(
            "Note: without 'internet' in --allow, this full tunnel does not reach the internet.\n",
            stderr);
    if (server->dns_count > 0 && !allow->routes)
        fputs("Note: without 'routes' in --allow, it reaches the name servers only if they are "
              "listed.\n",
              stderr);
    if (server->client_to_client && allow->rule_count == 0)
        fputs(
            "Note: to let it connect to other clients, add the tunnel's network to 'allow' in its "
            "file.\n",
            stderr);
}

static void print_kind_of_tunnel(const struct new_client *new_client)
{
    if (new_client->full_tunnel)
        fputs("Its profile has a full tunnel.\n", stderr);
    else if (ini_find(new_client->record, "full-tunnel", NULL))
        fputs("Its profile has no full tunnel.\n", stderr);
    else
        fputs(
            "Note: its file does not say whether it had a full tunnel, and this profile has none. "
            "If it\nneeds one, replace it again with --full-tunnel.\n",
            stderr);
}

void add_report_print(const struct new_client *new_client, const struct config *server)
{
    const struct config_access *access = &new_client->client.access;
    fprintf(stderr, "%s %s.", new_client->old ? "Replaced" : "Added", new_client->name);
    print_values(" Its tunnel addresses:", new_client->record, "address");
    print_values(ini_find(new_client->record, "allow", NULL) ? "It may reach:"
                                                             : "It may reach: any",
                 new_client->record, "allow");
    certificates_print_subjects(server, new_client->record);
    if (new_client->old)
        print_kind_of_tunnel(new_client);
    if (access->rate != 0)
        fprintf(stderr, "Its rate is limited to %s/s each way.\n", rate_text(access->rate).text);
    if (access->expires != 0)
        fprintf(stderr,
                access_has_expired(access, time(NULL)) ? "It cannot connect: it expired at %s.\n"
                                                       : "It expires at %s.\n",
                date_text(access->expires).text);
    if (new_client->client.credentials.issued_from != 0)
        fprintf(stderr,
                "The name was %s at %s, so a certificate for it must begin then or later.\n",
                new_client->old ? "replaced" : "revoked",
                date_text(new_client->client.credentials.issued_from).text);
    if (new_client->request_file)
        print_steps_for_answer(new_client, server);
    else
        print_steps_for_profile(new_client, server);
    if (new_client->full_tunnel)
        note_what_the_server_lacks(server);
    note_what_is_not_allowed(new_client, server);
    if (!server->client_to_client && may_want_other_clients(new_client->record, server))
        fputs("Note: server.conf lacks 'client-to-client = on', so this client cannot reach the "
              "subnets\nof others. For that, each end also needs a 'route' to the other's.\n",
              stderr);
}
