/* Tells which tool made a chain, and writes the command for it. */
#include "dtlsvpn/host/firewall/firewall_check.h"

#include "nftables_json.h"

#include "dtlsvpn/base/output.h"

static bool is_of_reload(const json_t *chain)
{
    return listing_equals(chain, "table", "firewalld_policy_drop");
}

bool firewall_check_is_reloading(const json_t *ruleset)
{
    for (size_t i = 0; i < json_array_size(ruleset); i++)
        if (is_of_reload(json_object_get(json_array_get(ruleset, i), "chain")))
            return true;
    return false;
}

static bool has_chain(const json_t *ruleset, const json_t *beside, const char *name)
{
    return listing_find(ruleset, "chain", name, beside) != NULL;
}

static void write_for_iptables(const char *chain, const struct traffic *traffic, FILE *out)
{
    const char *tool = traffic->version == 4 ? "iptables" : "ip6tables";
    if (traffic->direction == TRAFFIC_INPUT)
        fprintf(out, "%s -I %s -p %s --dport %u -j ACCEPT", tool, chain,
                transport_name(traffic->transport), traffic->port);
    else
        fprintf(out,
                "%1$s -I %2$s -i %3$s -j ACCEPT && "
                "%1$s -I %2$s -o %3$s -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT",
                tool, chain, traffic->interface);
}

static void write_nft_insert(const json_t *chain, FILE *out)
{
    static const char *const keys[] = {"family", "table", "name"};
    fputs("nft insert rule", out);
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        fputc(' ', out);
        output_shell_word(listing_text(chain, keys[i]), out);
    }
}

static void write_for_nft(const json_t *chain, const struct traffic *traffic, FILE *out)
{
    write_nft_insert(chain, out);
    if (traffic->direction == TRAFFIC_INPUT) {
        fprintf(out, " %s dport %u accept", transport_name(traffic->transport), traffic->port);
        return;
    }
    fprintf(out, " iifname '\"%s\"' accept && ", traffic->interface);
    write_nft_insert(chain, out);
    fprintf(out, " oifname '\"%s\"' ct state established,related accept", traffic->interface);
}

void firewall_check_write_remedy(const json_t *ruleset, const json_t *chain,
                                 const struct traffic *traffic, FILE *out)
{
    bool arriving = traffic->direction == TRAFFIC_INPUT;
    const char *built_in = arriving ? "INPUT" : "FORWARD";
    bool iptables = !listing_equals(chain, "family", "inet") &&
                    listing_equals(chain, "table", "filter") &&
                    listing_equals(chain, "name", built_in);
    bool ufw = iptables && has_chain(ruleset, chain,
                                     traffic->version == 4 ? "ufw-user-input" : "ufw6-user-input");
    bool firewalld = listing_equals(chain, "table", "firewalld");

    if (is_of_reload(chain)) /* which has got stuck */
        fputs("firewall-cmd --complete-reload", out);
    else if (ufw && arriving)
        fprintf(out, "ufw allow %u/%s", traffic->port, transport_name(traffic->transport));
    else if (ufw)
        fprintf(out, "ufw route allow in on %s", traffic->interface);
    else if (firewalld && arriving)
        fprintf(out, "firewall-cmd --permanent --add-port=%u/%s", traffic->port,
                transport_name(traffic->transport));
    else if (firewalld)
        fprintf(out, "firewall-cmd --permanent --zone=trusted --add-interface=%s",
                traffic->interface);
    else if (iptables && !arriving && has_chain(ruleset, chain, "DOCKER-USER"))
        write_for_iptables("DOCKER-USER", traffic, out);
    else if (iptables)
        write_for_iptables(built_in, traffic, out);
    else
        write_for_nft(chain, traffic, out);
    if (firewalld)
        fputs(" && firewall-cmd --reload", out);
}
