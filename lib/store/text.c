#include "store/text.h"

#include "model/util.h"

#define REPLACEMENT 0xFFFDU

typedef struct range {
    uint32_t first, last;
} range;

static bool is_among(uint32_t code, const range *ranges, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (code >= ranges[i].first && code <= ranges[i].last)
            return true;
    return false;
}

/* Takes one character beyond ASCII off the text; REPLACEMENT if it is malformed or unsafe. */
static uint32_t take_character(const char **text)
{
    /* C1 controls, line separators, overrides of direction, surrogates, and what XML forbids. */
    static const range unsafe[] = {{0x80, 0x9F},     {0x2028, 0x202E}, {0x2066, 0x2069},
                                   {0xD800, 0xDFFF}, {0xFFFE, 0xFFFF}, {0x110000, UINT32_MAX}};
    static const uint32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    unsigned char lead = (unsigned char)*(*text)++;
    if (lead < 0xC0 || lead > 0xF7)
        return REPLACEMENT;
    int more = 1 + (lead >= 0xE0) + (lead >= 0xF0);
    uint32_t code = lead & (0x3FU >> more);
    for (int i = 0; i < more; i++) {
        if ((**text & 0xC0) != 0x80)
            return REPLACEMENT;
        code = code << 6 | (uint32_t)(*(*text)++ & 0x3F);
    }
    return code < smallest[more] || is_among(code, unsafe, P2P_COUNT(unsafe)) ? REPLACEMENT : code;
}

static bool is_safe_ascii(char c)
{
    return (c >= ' ' && c <= '~') || c == '\t' || c == '\n' || c == '\r';
}

void p2p_write_text(FILE *out, const char *text, p2p_escape *escape)
{
    for (const char *whole = text; *text;) {
        const char *start = text;
        if (is_safe_ascii(*text)) {
            const char *spelling = escape ? escape(whole, (size_t)(text - whole)) : NULL;
            if (spelling)
                fputs(spelling, out);
            else
                putc_unlocked(*text, out);
            text++;
        } else if (take_character(&text) == REPLACEMENT) {
            fputs("\xEF\xBF\xBD", out);
        } else {
            fwrite(start, 1, (size_t)(text - start), out);
        }
    }
}

const char *p2p_escape_breaks(const char *text, size_t at)
{
    return text[at] == '\t' || text[at] == '\n' || text[at] == '\r' ? " " : NULL;
}

int p2p_text_width(const char *text)
{
    /* wcwidth() would need a UTF-8 locale. These are the main East Asian blocks, and emoji. */
    static const range wide[] = {{0x1100, 0x115F}, {0x2E80, 0xA4CF},   {0xAC00, 0xD7A3},
                                 {0xFF00, 0xFF60}, {0x1F300, 0x1FAFF}, {0x20000, 0x3FFFD}};
    int width = 0;
    for (; *text; width++) {
        if (is_safe_ascii(*text))
            text++;
        else
            width += is_among(take_character(&text), wide, P2P_COUNT(wide));
    }
    return width;
}
