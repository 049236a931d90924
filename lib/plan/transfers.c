#include "plan/transfers.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

/* The last three bytes are a byte order mark. */
static const char separators[] = " \t\r\n,;:|\"'->\xEF\xBB\xBF";
static const char *const src_headings[] = {"src", "source", NULL};
static const char *const dst_headings[] = {"dst", "destination", NULL};

typedef struct parser {
    p2p_transfer *transfers;
    size_t count;
    bool needs_dst, has_op;
} parser;

static p2p_status take_endpoint(parser *p, p2p_endpoint endpoint)
{
    if (p->needs_dst) {
        p->transfers[p->count - 1].dst = endpoint;
    } else {
        if (p->count == P2P_MAX_TRANSFERS)
            return p2p_fail(P2P_ERR_USAGE, "more than %d transfers", P2P_MAX_TRANSFERS);
        p->transfers[p->count++] = (p2p_transfer){.op = &p2p_op_copy, .src = endpoint};
        p->has_op = false;
    }
    p->needs_dst = !p->needs_dst;
    return P2P_OK;
}

static p2p_status take_test(parser *p, const char *word)
{
    const p2p_test *test = p2p_test_find(word);
    bool plain = test && p2p_test_tells_direction(test) && p2p_op_measures_link(test->op) &&
                 !test->op->staged;
    if (!plain && strcasecmp(word, "copy") != 0)
        return p2p_fail(P2P_ERR_USAGE,
                        "'%s' is none of gpuN, numaN, a size, copy, copy_push, copy_pull, write, "
                        "read, tma_write and tma_read",
                        word);
    if (p->has_op)
        return p2p_fail(P2P_ERR_USAGE, "'%s' is a second test for one transfer", word);
    p->has_op = true;
    p->transfers[p->count - 1].op = plain ? test->op : &p2p_op_copy;
    return P2P_OK;
}

static p2p_status take_word(parser *p, const char *word)
{
    p2p_endpoint endpoint;
    if (p2p_endpoint_parse(word, &endpoint) && endpoint.kind != P2P_END_ALL)
        return take_endpoint(p, endpoint);
    if (p->count == 0 || p->needs_dst)
        return p2p_fail(P2P_ERR_USAGE, "'%s' is not an endpoint such as gpu0 or numa0", word);
    if (!isdigit((unsigned char)word[0]))
        return take_test(p, word);
    if (p->transfers[p->count - 1].bytes)
        return p2p_fail(P2P_ERR_USAGE, "'%s' is a second size for one transfer", word);
    return p2p_parse_size(word, &p->transfers[p->count - 1].bytes);
}

/* The length of the word at `text`; "64 MiB" is one word. */
static size_t word_length(const char *text)
{
    size_t length = 0;
    while (text[length] && text[length] != '#' && !strchr(separators, text[length]))
        length++;
    if (isdigit((unsigned char)text[0]) && text[length] == ' ') {
        size_t unit = strspn(text + length + 1, "KMGTkmgtiIBb");
        if (unit > 0 && !isalnum((unsigned char)text[length + 1 + unit]))
            length += 1 + unit;
    }
    return length;
}

static bool ends_line(char c)
{
    return c == '\n' || c == '\r';
}

/* The length of the separator or comment at `text`. */
static size_t gap_length(const char *text)
{
    return *text == '#' ? strcspn(text, "\r\n") : 1;
}

/* Finds the end of a header line that comes before the first endpoint. Whatever is above it is a
 * title. Words are read by their order, so other columns first would turn transfers round. */
static p2p_status find_body(const char *text, const char **body)
{
    int column = 0, src = P2P_UNKNOWN, dst = P2P_UNKNOWN;
    *body = text;
    for (size_t length; *text && (!ends_line(*text) || src < 0 || dst < 0); text += length) {
        p2p_label word;
        p2p_endpoint endpoint;
        length = word_length(text);
        P2P_TEXT(word.text, "%.*s", (int)length, text);
        if (length > 0 && p2p_endpoint_parse(word.text, &endpoint) && endpoint.kind != P2P_END_ALL)
            return P2P_OK;
        src = p2p_name_index(src_headings, word.text) != P2P_UNKNOWN ? column : src;
        dst = p2p_name_index(dst_headings, word.text) != P2P_UNKNOWN ? column : dst;
        column += length > 0;
        if (ends_line(*text)) {
            column = 0;
            src = dst = P2P_UNKNOWN;
        }
        length = length > 0 ? length : gap_length(text);
    }
    if (src < 0 || dst < 0)
        return P2P_OK;
    *body = text;
    return src == 0 && dst == 1
               ? P2P_OK
               : p2p_fail(P2P_ERR_USAGE,
                          "the first two columns must be src and dst, in that order");
}

static bool pulls(const p2p_transfer *transfer)
{
    return transfer->op->executor == P2P_SIDE_DST ||
           (transfer->op->executor == P2P_SIDE_GPU && transfer->src.kind == P2P_END_NUMA);
}

static p2p_status check(const p2p_transfer *transfers, size_t index)
{
    const p2p_transfer *transfer = &transfers[index];
    p2p_label src = p2p_endpoint_label(transfer->src), dst = p2p_endpoint_label(transfer->dst);
    if ((pulls(transfer) ? transfer->dst : transfer->src).kind != P2P_END_GPU)
        return p2p_fail(P2P_ERR_USAGE, "%s->%s: the end that runs this test must be a GPU",
                        src.text, dst.text);
    for (const p2p_transfer *earlier = transfers; earlier < transfer; earlier++)
        if (p2p_endpoint_equal(earlier->src, transfer->src) &&
            p2p_endpoint_equal(earlier->dst, transfer->dst) &&
            (pulls(earlier) == pulls(transfer) || p2p_endpoint_equal(transfer->src, transfer->dst)))
            return p2p_fail(P2P_ERR_USAGE, "%s->%s is run twice by the same GPU", src.text,
                            dst.text);
    return P2P_OK;
}

p2p_status p2p_parse_transfers(const char *text, p2p_transfer transfers[P2P_MAX_TRANSFERS],
                               size_t *count)
{
    parser p = {.transfers = transfers};
    const char *body;
    P2P_TRY(find_body(text, &body));
    int line = 1;
    for (; text < body; text++)
        line += *text == '\n';
    while (*text) {
        size_t length = word_length(text);
        if (length > 0) {
            p2p_label word;
            P2P_TEXT(word.text, "%.*s", (int)length, text);
            if (take_word(&p, word.text) != P2P_OK)
                return p2p_fail(P2P_ERR_USAGE, "line %d: %s", line, p2p_last_error());
        } else if (ends_line(*text) && p.needs_dst) {
            break;
        } else {
            line += *text == '\n';
            length = gap_length(text);
        }
        text += length;
    }
    if (p.needs_dst)
        return p2p_fail(P2P_ERR_USAGE, "line %d: %s has no destination", line,
                        p2p_endpoint_label(transfers[p.count - 1].src).text);
    if (p.count == 0)
        return p2p_fail(P2P_ERR_USAGE, "no transfer is given, such as 'gpu0->gpu1'");
    for (size_t i = 0; i < p.count; i++)
        P2P_TRY(check(transfers, i));
    *count = p.count;
    return P2P_OK;
}
