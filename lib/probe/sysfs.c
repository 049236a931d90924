#include "probe/sysfs.h"

#include "probe/os.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

p2p_label p2p_sysfs_line(const char *folder, const char *name)
{
    p2p_phrase path;
    p2p_label line = {""};
    P2P_TEXT(path.text, "%s/%s", folder, name);
    (void)p2p_os_read_sysfs(path.text, line.text, sizeof line.text - 1);
    size_t length = strcspn(line.text, "\n");
    while (length > 0 && line.text[length - 1] == ' ')
        length--;
    line.text[length] = '\0';
    return line;
}

int64_t p2p_sysfs_number(const char *folder, const char *name)
{
    p2p_label line = p2p_sysfs_line(folder, name);
    errno = 0;
    int64_t number = strtoll(line.text, NULL, 10);
    return isdigit((unsigned char)line.text[0]) && errno == 0 ? number : P2P_UNKNOWN;
}
