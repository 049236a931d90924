#include "sim/rules/settings.h"

#include "sim/rules/backend.h"
#include "sim/sim.h"

#include <locale.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *const reading_names[] = {"invalid-peer",
                                            "mutual-access",
                                            "source-copies",
                                            "shallow-queue",
                                            "coarse-events",
                                            "no-switch-ids",
                                            "foreign-pids",
                                            "lazy-iommu-flush",
                                            "late-fabric",
                                            "one-engine",
                                            NULL};

static sim_settings settings;
static bool settings_read;

void sim_bad_setting(const char *name, const char *why, ...)
{
    char text[P2P_ERROR_MAX];
    va_list args;
    va_start(args, why);
    vsnprintf(text, sizeof text, why, args);
    va_end(args);
    fprintf(stderr, "p2psim: %s: %s\n", name, text);
    _Exit(SIM_EXIT_BAD_SETTING);
}

p2p_status sim_parse_number(const char *text, double low, double high, double *number)
{
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
    if (!plain)
        return p2p_out_of_memory();
    char *end;
    *number = strtod_l(text, &end, plain);
    freelocale(plain);
    if (end == text || *end || !(*number >= low && *number <= high))
        return p2p_fail(P2P_ERR_INPUT, "'%.40s' is not a number from %.16g to %.16g", text, low,
                        high);
    return P2P_OK;
}

p2p_status sim_parse_integer(const char *text, int low, int high, int *integer)
{
    double number;
    if (sim_parse_number(text, low, high, &number) != P2P_OK || number != floor(number))
        return p2p_fail(P2P_ERR_INPUT, "'%.40s' is not a whole number from %d to %d", text, low,
                        high);
    *integer = (int)number;
    return P2P_OK;
}

const char *sim_setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

double sim_number_setting(const char *name, double low, double high, double unset)
{
    const char *text = sim_setting(name);
    double number = unset;
    if (text && sim_parse_number(text, low, high, &number) != P2P_OK)
        sim_bad_setting(name, "%s", p2p_last_error());
    return number;
}

int64_t sim_integer_setting(const char *name, int64_t low, int64_t high, int64_t unset)
{
    double number = sim_number_setting(name, (double)low, (double)high, (double)unset);
    if (number != floor(number))
        sim_bad_setting(name, "'%.40s' is not a whole number", sim_setting(name));
    return (int64_t)number;
}

static unsigned read_readings(void)
{
    const char *name = "P2PSIM_READINGS", *text = sim_setting(name);
    char list[256], *rest;
    unsigned readings = 0;
    P2P_TEXT(list, "%s", text ? text : "");
    for (char *word = strtok_r(list, ", ", &rest); word; word = strtok_r(NULL, ", ", &rest)) {
        int index = p2p_name_index(reading_names, word);
        if (index != P2P_UNKNOWN)
            readings |= 1u << index;
        else if (strcasecmp(word, "all") == 0)
            readings = ~0u;
        else
            sim_bad_setting(name, "'%s' is neither 'all' nor a reading in docs/simulator.md", word);
    }
    return readings;
}

const sim_settings *sim_get_settings(void)
{
    if (!settings_read) {
        settings.strict = sim_integer_setting("P2PSIM_STRICT", 0, 1, 1);
        settings.readings = read_readings();
        settings.fail_call = sim_integer_setting("P2PSIM_FAIL_CALL", 0, INT32_MAX, 0);
        settings_read = true;
    }
    return &settings;
}

void sim_forget_settings(void)
{
    settings_read = false;
}

bool sim_reads(sim_reading reading)
{
    return sim_get_settings()->readings >> reading & 1;
}

int sim_split_devices(void)
{
    return (int)sim_integer_setting("P2PSIM_SPLIT", 1, SIM_MAX_DEVICES, 4);
}

int sim_split_sms(void)
{
    return 64 / sim_split_devices();
}

int sim_queue_depth(void)
{
    return sim_reads(SIM_SHALLOW_QUEUE) ? 256 : 1020;
}
