/* Numbers and text, to and from files. */
#include "store/cell.h"
#include "store/text.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static void numbers_are_written_plainly(void **state)
{
    (void)state;
    assert_string_equal(p2p_real_label(0).text, "0");
    assert_string_equal(p2p_real_label(370.5).text, "370.5");
    assert_string_equal(p2p_real_label(-0.00125).text, "-0.00125");
    assert_string_equal(p2p_real_label(1.0 / 3).text, "0.333333333");
    assert_string_equal(p2p_real_label(99.9999999999).text, "100");
    assert_string_equal(p2p_real_label(1798876800).text, "1798876800");
    assert_string_equal(p2p_real_label(2.5e-12).text, "2.5e-12");
    assert_string_equal(p2p_real_label(NAN).text, "");
    assert_string_equal(p2p_fixed_label(0.05, 3).text, "0.050");
    assert_string_equal(p2p_fixed_label(-0.001, 1).text, "0.0");
}

static void every_float_comes_back_exactly(void **state)
{
    (void)state;
    unsigned short seed[3] = {1, 2, 3};
    for (int i = 0; i < 200000; i++) {
        float written = (float)((erand48(seed) - 0.5) * pow(10, erand48(seed) * 50 - 25));
        double read;
        p2p_label text = p2p_real_label(written);
        assert_true(p2p_parse_number(text.text, '.', &read));
        assert_true((float)read == written);
        assert_true(read == strtod(text.text, NULL));
    }
}

static void numbers_are_read_as_spreadsheets_write_them(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        char mark;
        double number; /* NAN if it is refused */
    } cases[] = {
        {"370,5", 0, 370.5},
        {"0,125", 0, 0.125},
        {"1234,567", 0, 1234.567},
        {"1.234,5", 0, 1234.5},
        {"1,234.5", 0, 1234.5},
        {"1,048,576", 0, 1048576},
        {"1,073E+09", 0, 1.073e9},
        {".5", 0, 0.5},
        {"+5.", 0, 5},
        {"1,234", ',', 1.234},
        {"1.234", '.', 1.234},
        {"1,234", '.', NAN},
        {"1.234", ',', NAN},
        {"1.234", 0, NAN},
        {"1,23,4", 0, NAN},
        {"1.2.3", 0, NAN},
        {"1,234.567,890", 0, NAN},
        {"", 0, NAN},
        {"1\u00A0234,567", 0, 1234.567},
        {"12 34", 0, NAN},
        {"nan", 0, NAN},
        {"1e999", 0, NAN},
        {"1e", 0, NAN},
        {"0x10", 0, NAN},
        {"12 GB/s", 0, NAN},
        {"-", 0, NAN},
    };
    for (size_t i = 0; i < P2P_COUNT(cases); i++) {
        double number;
        bool read = p2p_parse_number(cases[i].text, cases[i].mark, &number);
        if (read ? number != cases[i].number : !isnan(cases[i].number))
            fail_msg("'%s'", cases[i].text);
    }
}

static void assert_cleaned(const char *text, const char *expected)
{
    char written[100] = "";
    FILE *out = fmemopen(written, sizeof written, "w");
    p2p_write_text(out, text, p2p_escape_breaks);
    fclose(out);
    assert_string_equal(written, expected);
}

static void text_cannot_steer_a_terminal(void **state)
{
    (void)state;
    assert_cleaned("nœud-节点", "nœud-节点");
    assert_cleaned("a\033[2J\r\nb", "a\uFFFD[2J  b");
    assert_cleaned("\xC2\x9B", "\uFFFD");     /* the one-character CSI */
    assert_cleaned("\xC0\xAF", "\uFFFD");     /* an overlong slash */
    assert_cleaned("\xED\xA0\x80", "\uFFFD"); /* a surrogate */
    assert_cleaned("x\xE8\x8A", "x\uFFFD");   /* cut short */
    assert_int_equal(p2p_text_width("nœud-节点"), 9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_written_plainly),
        cmocka_unit_test(every_float_comes_back_exactly),
        cmocka_unit_test(numbers_are_read_as_spreadsheets_write_them),
        cmocka_unit_test(text_cannot_steer_a_terminal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
