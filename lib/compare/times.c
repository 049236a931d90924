#include "compare/times.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#define UTC_FORMAT "%Y-%m-%dT%H:%M:%SZ"

p2p_phrase p2p_folder_name(const char *dir)
{
    size_t end = strlen(dir);
    while (end > 1 && dir[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && dir[start - 1] != '/')
        start--;
    p2p_phrase name;
    P2P_TEXT(name.text, "%.*s", (int)(end - start), dir + start);
    return name;
}

static double parse_time(const char *text, const char *format)
{
    struct tm utc = {0};
    return text && strptime(text, format, &utc) ? (double)timegm(&utc) : NAN;
}

/* Cuts the time off a folder's name and returns it; NAN if it has none. */
static double cut_time(p2p_phrase *name)
{
    for (char *dash = strchr(name->text, '-'); dash; dash = strchr(dash + 1, '-')) {
        double time = parse_time(dash, "-%Y%m%dT%H%M%SZ");
        if (!isnan(time)) {
            *dash = '\0';
            return time;
        }
    }
    return NAN;
}

p2p_phrase p2p_folder_host(const char *dir)
{
    p2p_phrase name = p2p_folder_name(dir);
    (void)cut_time(&name);
    return name;
}

p2p_run_time p2p_time_of_run(const p2p_run *run, const char *dir)
{
    p2p_phrase name = p2p_folder_name(dir);
    double started = run ? parse_time(p2p_run_fact(run, "started_utc"), UTC_FORMAT) : NAN;
    if (isnan(started))
        started = cut_time(&name);
    struct stat info;
    bool guessed = isnan(started);
    if (guessed)
        started = stat(dir, &info) == 0 ? (double)info.st_mtime : 0;
    return (p2p_run_time){started, dir, guessed};
}

int p2p_run_time_compare(p2p_run_time a, p2p_run_time b)
{
    if (a.started != b.started)
        return a.started < b.started ? -1 : 1;
    return strverscmp(a.dir, b.dir);
}

p2p_label p2p_run_time_label(p2p_run_time time)
{
    time_t seconds = (time_t)time.started;
    struct tm utc;
    p2p_label label = {""};
    if (gmtime_r(&seconds, &utc))
        (void)strftime(label.text, sizeof label.text, UTC_FORMAT, &utc);
    return label;
}
