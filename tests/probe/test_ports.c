/* The reader of /sys/class/infiniband, on trees written from the kernel's
 * Documentation/ABI/stable/sysfs-class-infiniband; and which port goes to which GPU. */
#include "model/port_match.h"
#include "probe/os.h"
#include "probe/ports.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define IB "/sys/class/infiniband/"

static const char *const files[][2] = {
    {IB "mlx5_10/device/uevent",
     "DRIVER=mlx5_core\nPCI_ID=15B3:1021\nPCI_SLOT_NAME=0000:dc:00.0\n"},
    {IB "mlx5_10/ports/1/state", "4: ACTIVE\n"},
    {IB "mlx5_10/ports/1/phys_state", "5: LinkUp\n"},
    {IB "mlx5_10/ports/1/rate", "400 Gb/sec (4X NDR)\n"},
    {IB "mlx5_10/ports/1/link_layer", "InfiniBand\n"},
    {IB "mlx5_10/ports/1/counters/symbol_error", "1\n"},
    {IB "mlx5_10/ports/1/counters/port_rcv_errors", "20\n"},
    {IB "mlx5_10/ports/1/counters/local_link_integrity_errors", "300\n"},
    {IB "mlx5_10/ports/1/counters/link_error_recovery", "4000\n"},
    {IB "mlx5_10/ports/1/counters/link_downed", "2\n"},
    {IB "mlx5_10/ports/1/counters/port_xmit_data", "5000000000000\n"},
    {IB "mlx5_10/ports/1/counters/port_rcv_data", "18446744073709551615\n"},
    {"/sys/bus/pci/devices/0000:dc:00.0/current_link_speed", "32.0 GT/s PCIe\n"},
    {"/sys/bus/pci/devices/0000:dc:00.0/current_link_width", "8\n"},
    {"/sys/bus/pci/devices/0000:dc:00.0/max_link_width", "16\n"},
    /* A virtual function of that card, and one whose card this pod is not shown. */
    {IB "mlx5_11/device/uevent", "PCI_SLOT_NAME=0000:dc:00.2\n"},
    {IB "mlx5_11/device/physfn/uevent", "PCI_SLOT_NAME=0000:dc:00.0\n"},
    {IB "mlx5_11/ports/1/state", "4: ACTIVE\n"},
    {IB "mlx5_2/device/uevent", "PCI_SLOT_NAME=0000:3c:00.2\n"},
    {IB "mlx5_2/device/physfn/uevent", "PCI_SLOT_NAME=0000:3c:00.0\n"},
    {IB "mlx5_2/ports/1/state", "1: DOWN\n"},
    {IB "mlx5_2/ports/1/phys_state", "3: Disabled\n"},
    {IB "mlx5_2/ports/1/rate", "40 Gb/sec (4X QDR)\n"},
    {IB "mlx5_2/ports/1/link_layer", "Ethernet\n"},
    {IB "mlx5_2/ports/1/counters/link_downed", "N/A (no PMA)\n"},
    /* One device with two ports. */
    {IB "mlx4_0/ports/2/state", "1: DOWN\n"},
    {IB "mlx4_0/ports/2/phys_state", "2: Polling\n"},
    {IB "mlx4_0/ports/1/state", "2: INIT\n"},
    {IB "mlx4_0/ports/1/rate", "2.5 Gb/sec (1X SDR)\n"},
    /* EFA has only counters of its own. */
    {IB "rdmap79s0/ports/1/state", "4: ACTIVE\n"},
    {IB "rdmap79s0/ports/1/hw_counters/tx_bytes", "123\n"},
};

long p2p_os_read_sysfs(const char *path, void *buffer, size_t size)
{
    for (size_t i = 0; i < P2P_COUNT(files); i++) {
        if (strcmp(files[i][0], path) != 0)
            continue;
        size_t length = P2P_MIN(size, strlen(files[i][1]));
        memcpy(buffer, files[i][1], length);
        return (long)length;
    }
    return -1;
}

p2p_status p2p_os_list_sysfs(const char *path, p2p_strings *names)
{
    size_t length = strlen(path);
    for (size_t i = 0; i < P2P_COUNT(files); i++) {
        if (strncmp(files[i][0], path, length) != 0 || files[i][0][length] != '/')
            continue;
        const char *rest = files[i][0] + length + 1;
        P2P_TRY(p2p_strings_take(names, strndup(rest, strcspn(rest, "/"))));
    }
    return P2P_OK;
}

static void each_kind_of_device_is_read(void **state)
{
    (void)state;
    static p2p_host host;
    assert_int_equal(p2p_ports_list(&host), P2P_OK);
    p2p_phrase names = {""};
    for (int i = 0; i < host.port_count; i++)
        P2P_TEXT_ADD(names.text, ", ", "%s %s", host.ports[i].name,
                     p2p_port_state_names[host.ports[i].before.state]);
    assert_string_equal(names.text, "mlx4_0 initializing, mlx4_0:2 down, mlx5_2 disabled, "
                                    "mlx5_10 active, rdmap79s0 active");

    const p2p_port *port = p2p_host_port(&host, "mlx5_10");
    assert_string_equal(port->pci, "0000:dc:00.0");
    assert_string_equal(port->model, "15b3:1021");
    assert_string_equal(port->link_layer, "InfiniBand");
    assert_true(port->before.gbs == 50);
    assert_int_equal(port->before.errors, 4321);
    assert_int_equal(port->before.link_downs, 2);
    assert_int_equal(port->before.bytes.sent, 20000000000000);
    assert_int_equal(port->before.bytes.received, P2P_UNKNOWN);
    assert_int_equal(port->pcie_gen * 10000 + port->pcie_width * 100 + port->pcie_max_width, 50816);

    assert_true(isnan(p2p_host_port(&host, "mlx5_2")->before.gbs));
    assert_int_equal(p2p_host_port(&host, "mlx5_2")->before.link_downs, P2P_UNKNOWN);
    assert_true(p2p_host_port(&host, "mlx4_0")->before.gbs == 2.5 / 8);
    assert_int_equal(p2p_host_port(&host, "rdmap79s0")->before.bytes.sent, 123);
    assert_int_equal(p2p_host_port(&host, "rdmap79s0")->before.errors, P2P_UNKNOWN);
}

/* A port of a made-up machine. `to_gpus` has a letter for each GPU: behind the same Switch, on the
 * same Node, or Far. A rate of 0 is a port that is down. */
typedef struct wired_port {
    const char *pci, *to_gpus;
    double gbs;
} wired_port;

/* The ports of the GPUs in order, by their places in the list; '-' for none. */
static p2p_label match(const wired_port *ports, size_t count)
{
    static p2p_distance distances[8 * P2P_MAX_PORTS];
    p2p_machine machine = {0};
    p2p_host *host = p2p_machine_add_host(&machine, "");
    size_t gpus = strlen(ports->to_gpus);
    for (size_t slot = 0; slot < gpus; slot++)
        P2P_TEXT(p2p_machine_add_gpu(&machine, 0, (int)slot)->info.pci, "0000:f0:00.0");
    for (size_t i = 0; i < count; i++) {
        p2p_port *port = p2p_host_add_port(host, (char[]){(char)('0' + i), '\0'});
        P2P_TEXT(port->pci, "%s", ports[i].pci);
        port->before.state = ports[i].gbs > 0 ? P2P_PORT_ACTIVE : P2P_PORT_DOWN;
        port->before.gbs = ports[i].gbs > 0 ? ports[i].gbs : NAN;
        for (size_t slot = 0; slot < gpus; slot++) {
            char letter = ports[i].to_gpus[slot];
            distances[slot * P2P_MAX_PORTS + i] = letter == 'S'   ? P2P_DISTANCE_PXB
                                                  : letter == 'N' ? P2P_DISTANCE_NODE
                                                                  : P2P_DISTANCE_SYS;
        }
    }
    p2p_match_ports(&machine, distances);
    p2p_label taken = {""};
    for (size_t slot = 0; slot < gpus; slot++)
        taken.text[slot] = machine.gpus[slot].port[0] ? machine.gpus[slot].port[0] : '-';
    p2p_machine_free(&machine);
    return taken;
}
#define MATCH(...) match((wired_port[]){__VA_ARGS__}, P2P_COUNT(((wired_port[]){__VA_ARGS__}))).text

static void a_storage_card_never_stands_in_for_a_gpus_port(void **state)
{
    (void)state;
    assert_string_equal(MATCH({"1:0.0", "NNN", 25}, {"2:0.0", "SNN", 0}, {"3:0.0", "NSN", 50},
                              {"4:0.0", "NNS", 50}),
                        "123");
    /* Even when it has the same chip and shares the GPU's switch. */
    assert_string_equal(MATCH({"1:0.0", "SNN", 25}, {"1:0.1", "SNN", 25}, {"2:0.0", "SNN", 0},
                              {"3:0.0", "NSN", 50}, {"4:0.0", "NNS", 50}),
                        "234");
}

static void gpus_under_one_switch_get_a_port_each_or_share_one(void **state)
{
    (void)state;
    assert_string_equal(MATCH({"1:0.0", "SSFF", 0}, {"2:0.0", "SSFF", 25}, {"3:0.0", "FFSS", 25},
                              {"4:0.0", "FFSS", 25}),
                        "1023");
    assert_string_equal(MATCH({"1:0.0", "SSFF", 25}, {"2:0.0", "FFSS", 25}), "0011");
    assert_string_equal(MATCH({"1:0.0", "SSFF", 25}), "00--");
}

static void the_second_port_of_a_card_may_have_no_cable(void **state)
{
    (void)state;
    assert_string_equal(
        MATCH({"1:0.0", "SN", 0}, {"1:0.1", "SN", 25}, {"2:0.0", "NS", 25}, {"2:0.1", "NS", 0}),
        "12");
}

static void without_switches_a_dead_port_counts_only_with_a_card_for_each_gpu(void **state)
{
    (void)state;
    assert_string_equal(MATCH({"1:0.0", "NNFF", 50}, {"2:0.0", "NNFF", 0}, {"3:0.0", "FFNN", 50},
                              {"4:0.0", "FFNN", 50}),
                        "0123");
    assert_string_equal(MATCH({"1:0.0", "NNFF", 50}, {"2:0.0", "NNFF", 0}, {"3:0.0", "FFNN", 50}),
                        "0022");
}

static void byte_counters_name_the_port_that_carried_a_transfer(void **state)
{
    (void)state;
    static p2p_host host;
    p2p_host_add_port(&host, "a");
    p2p_host_add_port(&host, "b");
    p2p_host_add_port(&host, "c");
    const p2p_port_bytes before[] = {{5, 5}, {5, 5}, {P2P_UNKNOWN, 5}};
    const p2p_port_bytes after[] = {{10, 1005}, {1005, 1005}, {2000, 5}};
    assert_string_equal(p2p_carrying_port(&host, "a", before, after, true, 1000), "b");
    assert_string_equal(p2p_carrying_port(&host, "a", before, after, false, 1000), "a");
    assert_string_equal(p2p_carrying_port(&host, "c", before, after, false, 1000), "");
    assert_string_equal(p2p_carrying_port(&host, "b", before, after, true, 2000), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_device_is_read),
        cmocka_unit_test(a_storage_card_never_stands_in_for_a_gpus_port),
        cmocka_unit_test(gpus_under_one_switch_get_a_port_each_or_share_one),
        cmocka_unit_test(the_second_port_of_a_card_may_have_no_cable),
        cmocka_unit_test(without_switches_a_dead_port_counts_only_with_a_card_for_each_gpu),
        cmocka_unit_test(byte_counters_name_the_port_that_carried_a_transfer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
