#include "fleet/switches.h"

#include "fleet/hosts.h"
#include "store/file.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MAX_FILE_BYTES (16 * P2P_MIB)
#define BLANKS " \t\r"

/* Blanks comments and quotes, joins continued lines, and closes up "Nodes = x". */
static void simplify(char *text)
{
    char *out = text;
    for (const char *at = text; *at; at++) {
        const char *next = at + 1 + strspn(at + 1, BLANKS);
        if (*at == '#') {
            at += strcspn(at, "\n") - 1;
        } else if (*at == '\\' && *next == '\n') {
            at = next + (out > text && out[-1] == ',' ? strspn(next + 1, BLANKS) : 0);
        } else if (*at == '=') {
            while (out > text && strchr(BLANKS, out[-1]))
                out--;
            *out++ = '=';
            at = next - 1;
        } else if (*at != '"') {
            *out++ = *at;
        }
    }
    *out = '\0';
}

static const char *value_of(const char *word, const char *key)
{
    size_t length = strlen(key);
    return strncasecmp(word, key, length) == 0 && word[length] == '=' ? word + length + 1 : NULL;
}

/* A node that several leaves list, one for each rail, keeps the first. */
static p2p_status add_leaf(const char *name, const char *nodes, p2p_machine *machine)
{
    p2p_hosts hosts = {0};
    p2p_status status = p2p_hosts_parse(&hosts, nodes);
    p2p_hosts_shorten(&hosts, &(p2p_hosts){0});
    for (size_t i = 0; status == P2P_OK && i < machine->host_count; i++) {
        p2p_host *host = &machine->hosts[i];
        if (!host->leaf[0] && p2p_hosts_contain(&hosts, p2p_host_short_name(host->name).text))
            P2P_TEXT(host->leaf, "%s", name);
    }
    p2p_strings_free(&hosts);
    return status;
}

/* Switches above the leaves, link speeds and the like are skipped. */
static p2p_status take_line(char *line, p2p_machine *machine, int *leaves)
{
    const char *name = NULL, *nodes = NULL;
    char *rest;
    for (const char *word = strtok_r(line, BLANKS, &rest); word;
         word = strtok_r(NULL, BLANKS, &rest)) {
        if (!strchr(word, '='))
            return p2p_fail(P2P_ERR_INPUT,
                            "'%.40s' is not of the form SwitchName=NAME or Nodes=LIST", word);
        name = name ? name : value_of(word, "SwitchName");
        name = name ? name : value_of(word, "BlockName");
        nodes = nodes ? nodes : value_of(word, "Nodes");
    }
    if (!nodes)
        return P2P_OK;
    if (!name || !*name)
        return p2p_fail(P2P_ERR_INPUT, "Nodes=%.40s has no SwitchName", nodes);
    ++*leaves;
    return add_leaf(name, nodes, machine);
}

static p2p_status take_text(char *text, p2p_machine *machine)
{
    int leaves = 0;
    char *rest;
    simplify(text);
    for (size_t i = 0; i < machine->host_count; i++)
        machine->hosts[i].leaf[0] = '\0';
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        P2P_TRY(take_line(line, machine, &leaves));
    return leaves > 0 ? P2P_OK : p2p_fail(P2P_ERR_INPUT, "no line has SwitchName= and Nodes=");
}

p2p_status p2p_switches_apply(const char *path, p2p_machine *machine)
{
    char *text = NULL;
    p2p_status status = p2p_read_text_file(path, MAX_FILE_BYTES, &text);
    if (status == P2P_OK &&
        (status = take_text(text + p2p_byte_order_mark(text), machine)) != P2P_OK)
        status = p2p_fail(status, "%s: %s", path, p2p_last_error());
    free(text);
    return status;
}
