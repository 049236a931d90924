#include "store/cell.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    SIGNIFICANT_DIGITS = 9,
    EXACT_DIGITS = 15, /* any integer of this many digits is a double */
    MAX_DIGITS = 40,
    GROUP_DIGITS = 3
};

static const double powers_of_ten[] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                       1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};

p2p_cell p2p_text_cell(const char *text)
{
    return (p2p_cell){text && *text ? P2P_CELL_TEXT : P2P_CELL_EMPTY, .text = text};
}

p2p_cell p2p_integer_cell(int64_t integer)
{
    return (p2p_cell){integer >= 0 ? P2P_CELL_INTEGER : P2P_CELL_EMPTY, .integer = integer};
}

p2p_cell p2p_real_cell(double real)
{
    return (p2p_cell){isfinite(real) ? P2P_CELL_REAL : P2P_CELL_EMPTY, .real = real};
}

p2p_cell p2p_flag_cell(int flag)
{
    return (p2p_cell){flag >= 0 ? P2P_CELL_FLAG : P2P_CELL_EMPTY, .integer = flag > 0};
}

/* Writes scaled / 10^decimals. printf would follow the locale, and be most of a save's time. */
static void write_scaled(char *out, int64_t scaled, int decimals)
{
    char reversed[MAX_DIGITS];
    int count = 0;
    if (scaled < 0)
        *out++ = '-';
    for (scaled = llabs(scaled); scaled > 0 || count <= decimals; scaled /= 10)
        reversed[count++] = (char)('0' + scaled % 10);
    while (count > 0) {
        if (count == decimals)
            *out++ = '.';
        *out++ = reversed[--count];
    }
    *out = '\0';
}

/* For 1e-7 <= |real| < 1e18, and 0. */
static void write_plain(char *out, double real)
{
    int decimals = 0;
    while (decimals < EXACT_DIGITS &&
           fabs(real) * powers_of_ten[decimals] < powers_of_ten[SIGNIFICANT_DIGITS - 1])
        decimals++;
    int64_t scaled = llround(real * powers_of_ten[decimals]);
    for (; decimals > 0 && scaled % 10 == 0; decimals--)
        scaled /= 10;
    write_scaled(out, scaled, decimals);
}

p2p_label p2p_real_label(double real)
{
    p2p_label label = {""};
    double size = fabs(real);
    if (!isfinite(real))
        return label;
    if (size < 1e-300) {
        write_plain(label.text, 0);
    } else if (size >= 1e-7 && size < 1e18) {
        write_plain(label.text, real);
    } else {
        int exponent = (int)floor(log10(size));
        char mantissa[MAX_DIGITS];
        write_plain(mantissa, real / pow(10, exponent));
        P2P_TEXT(label.text, "%se%d", mantissa, exponent);
    }
    return label;
}

p2p_label p2p_fixed_label(double real, int decimals)
{
    double scaled = real * powers_of_ten[decimals];
    if (!(fabs(scaled) < 1e18))
        return p2p_real_label(real);
    p2p_label label;
    write_scaled(label.text, llround(scaled), decimals);
    return label;
}

p2p_label p2p_figure_label(double figure)
{
    double size = fabs(figure);
    int decimals = size >= 999.95 ? 0 : size >= 99.995 ? 1 : size >= 1 || size == 0 ? 2 : 3;
    while (size > 0 && size < pow(10, 1 - decimals) && decimals < 9) /* two digits at least */
        decimals++;
    return p2p_fixed_label(figure, decimals);
}

const char *p2p_cell_text(p2p_cell cell, p2p_label *scratch)
{
    switch (cell.kind) {
    case P2P_CELL_TEXT:
        return cell.text;
    case P2P_CELL_FLAG:
        return cell.integer ? "yes" : "no";
    case P2P_CELL_INTEGER:
        write_scaled(scratch->text, cell.integer, 0);
        return scratch->text;
    case P2P_CELL_REAL:
        *scratch = p2p_real_label(cell.real);
        return scratch->text;
    default:
        return "";
    }
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* The digits of a number, and the marks between them. */
typedef struct numeral {
    char digits[MAX_DIGITS + 1];
    int count;
    int marks;
    char first_mark, last_mark;
    int before_first, before_last; /* digits in front of those marks */
} numeral;

/* The bytes of a space, a no-break space or a narrow one in front of three digits; else 0. */
static size_t group_space(const char *text)
{
    static const char *const spaces[] = {" ", "\xC2\xA0", "\xE2\x80\xAF"};
    for (size_t i = 0; i < P2P_COUNT(spaces); i++) {
        size_t length = strlen(spaces[i]);
        if (strncmp(text, spaces[i], length) == 0)
            return strspn(text + length, "0123456789") == GROUP_DIGITS ? length : 0;
    }
    return 0;
}

/* Returns the rest of the text; NULL unless all marks but the last set off groups of three. */
static const char *scan_numeral(const char *text, numeral *n)
{
    for (;; text++) {
        if (!is_digit(*text) && *text != '.' && n->count > 0 && n->marks == 0)
            text += group_space(text);
        if (is_digit(*text) && n->count < MAX_DIGITS) {
            n->digits[n->count++] = *text;
            continue;
        }
        if (*text != '.' && *text != ',')
            return n->count > 0 ? text : NULL;
        if (n->marks++ == 0) {
            n->first_mark = *text;
            n->before_first = n->count;
        } else if (n->count - n->before_last != GROUP_DIGITS || n->last_mark != n->first_mark) {
            return NULL;
        }
        n->last_mark = *text;
        n->before_last = n->count;
    }
}

/* How many of the digits are decimals; P2P_UNKNOWN if the marks make no sense or read two ways. */
static int count_decimals(const numeral *n, char decimal_mark)
{
    if (n->marks == 0)
        return 0;
    int after = n->count - n->before_last;
    bool group_first = n->before_first >= 1 && n->before_first <= GROUP_DIGITS && *n->digits != '0';
    if (n->marks > 1 && !group_first)
        return P2P_UNKNOWN;
    if (n->marks > 1 && n->last_mark == n->first_mark)
        return after == GROUP_DIGITS ? 0 : P2P_UNKNOWN;
    bool two_ways = n->marks == 1 && group_first && after == GROUP_DIGITS;
    return !two_ways || n->last_mark == decimal_mark ? after : P2P_UNKNOWN;
}

static double scale_digits(const numeral *n, long exponent)
{
    if (n->count <= EXACT_DIGITS && exponent <= 0 && exponent >= -EXACT_DIGITS) {
        int64_t whole = 0;
        for (int i = 0; i < n->count; i++)
            whole = whole * 10 + (n->digits[i] - '0');
        return (double)whole / powers_of_ten[-exponent];
    }
    p2p_label text; /* with no decimal mark, which strtod would take from the locale */
    P2P_TEXT(text.text, "%se%ld", n->digits, exponent);
    return strtod(text.text, NULL);
}

bool p2p_parse_number(const char *text, char decimal_mark, double *number)
{
    bool negative = *text == '-';
    numeral n = {0};
    const char *rest = scan_numeral(text + (negative || *text == '+'), &n);
    if (!rest)
        return false;
    long exponent = 0;
    if ((*rest == 'e' || *rest == 'E') && is_digit(rest[1 + (rest[1] == '-' || rest[1] == '+')])) {
        char *end;
        exponent = strtol(rest + 1, &end, 10);
        rest = end;
        decimal_mark = n.last_mark; /* nobody groups a mantissa */
    }
    int decimals = count_decimals(&n, decimal_mark);
    if (*rest != '\0' || decimals < 0 || exponent < -999 || exponent > 999)
        return false;
    *number = (negative ? -1 : 1) * scale_digits(&n, exponent - decimals);
    return isfinite(*number);
}
