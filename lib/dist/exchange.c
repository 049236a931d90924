/* A fabric handle is plain bytes, which the group carries. A descriptor has to go through the
 * kernel: as SCM_RIGHTS on a local datagram socket, which needs no right to trace the other
 * process. The socket's name is abstract, so nothing is left behind on a disk. Owners only ever
 * send, to names that their importers already hold, so no outsider can ask for a descriptor.
 */
#include "dist/exchange.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* What the owner of a buffer broadcasts. */
typedef struct export_info {
    size_t bytes, alignment;
    p2p_fabric_handle fabric;
    unsigned kinds; /* those that it has sent */
    int error;
} export_info;

/* A datagram: the importer's secret, and one descriptor. */
typedef struct datagram {
    uint64_t secret[2];
    struct iovec text;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr header;
} datagram;

void p2p_importers_add(p2p_importers *importers, const p2p_gpu *importer, const p2p_gpu *owner)
{
    if (importer->rank == owner->rank)
        return;
    importers->kinds[importer->rank] =
        importer->host == owner->host ? P2P_HANDLE_POSIX : P2P_HANDLE_FABRIC;
    importers->all_kinds |= importers->kinds[importer->rank];
}

static socklen_t address_of(const p2p_socket_address *target, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    char *name = address->sun_path + 1; /* after the 0 that makes it abstract */
    p2p_text(name, sizeof address->sun_path - 1, "p2pbench-%016" PRIx64 "%016" PRIx64,
             target->name[0], target->name[1]);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name));
}

static p2p_status open_socket(p2p_exchange *exchange)
{
    exchange->addresses = calloc((size_t)exchange->group->size, sizeof *exchange->addresses);
    if (!exchange->addresses)
        return p2p_out_of_memory();
    p2p_socket_address *own = &exchange->addresses[exchange->group->rank];
    struct sockaddr_un address;
    exchange->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (exchange->socket < 0 || getentropy(own, sizeof *own) != 0 ||
        bind(exchange->socket, (struct sockaddr *)&address, address_of(own, &address)) != 0)
        return p2p_fail(P2P_ERR_UNSUPPORTED, "opening a local socket: %s", strerror(errno));
    return P2P_OK;
}

p2p_status p2p_exchange_open(p2p_exchange *exchange, p2p_group *group)
{
    *exchange = (p2p_exchange){.group = group, .socket = -1};
    if (!group)
        return P2P_OK;
    P2P_TRY(p2p_group_agree(group, open_socket(exchange)));
    return p2p_group_merge(group, exchange->addresses,
                           (size_t)group->size * sizeof *exchange->addresses);
}

void p2p_exchange_close(p2p_exchange *exchange)
{
    if (exchange->addresses && exchange->socket >= 0)
        close(exchange->socket);
    free(exchange->addresses);
    exchange->addresses = NULL;
}

static void init_datagram(datagram *blank)
{
    memset(blank, 0, sizeof *blank);
    blank->text = (struct iovec){blank->secret, sizeof blank->secret};
    blank->header = (struct msghdr){.msg_iov = &blank->text,
                                    .msg_iovlen = 1,
                                    .msg_control = blank->control,
                                    .msg_controllen = sizeof blank->control};
}

static p2p_status send_descriptor(const p2p_exchange *exchange, int rank, int descriptor)
{
    const p2p_socket_address *target = &exchange->addresses[rank];
    struct sockaddr_un address;
    datagram out;
    init_datagram(&out);
    memcpy(out.secret, target->secret, sizeof out.secret);
    out.header.msg_name = &address;
    out.header.msg_namelen = address_of(target, &address);
    struct cmsghdr rights = {
        .cmsg_len = CMSG_LEN(sizeof descriptor), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(out.control, &rights, sizeof rights);
    memcpy(out.control + CMSG_LEN(0), &descriptor, sizeof descriptor);
    if (sendmsg(exchange->socket, &out.header, 0) >= 0)
        return P2P_OK;
    return p2p_fail(P2P_ERR_OUTPUT,
                    "passing a memory handle to rank %d, which must be in the same network "
                    "namespace: %s",
                    rank, strerror(errno));
}

/* The owner sent it before the merge, so there is nothing to wait for. */
static p2p_status receive_descriptor(const p2p_exchange *exchange, int *descriptor)
{
    const p2p_socket_address *own = &exchange->addresses[exchange->group->rank];
    for (;;) {
        datagram in;
        init_datagram(&in);
        if (recvmsg(exchange->socket, &in.header, MSG_CMSG_CLOEXEC) < 0)
            return p2p_fail(P2P_ERR_OUTPUT, "receiving a memory handle: %s", strerror(errno));
        const struct cmsghdr *rights = CMSG_FIRSTHDR(&in.header);
        if (!rights || rights->cmsg_type != SCM_RIGHTS)
            continue;
        size_t count = (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        bool genuine = count == 1 && memcmp(in.secret, own->secret, sizeof in.secret) == 0;
        for (size_t i = 0; i < count; i++) {
            memcpy(descriptor, in.control + CMSG_LEN(0) + i * sizeof(int), sizeof(int));
            if (genuine)
                return P2P_OK;
            close(*descriptor);
        }
    }
}

static p2p_status send_to_host(const p2p_exchange *exchange, const p2p_importers *importers,
                               p2p_vmm *memory)
{
    int descriptor;
    P2P_TRY(p2p_vmm_export(memory, P2P_HANDLE_POSIX, &descriptor));
    p2p_status status = P2P_OK;
    for (int rank = 0; rank < exchange->group->size && status == P2P_OK; rank++)
        if (importers->kinds[rank] == P2P_HANDLE_POSIX)
            status = send_descriptor(exchange, rank, descriptor);
    close(descriptor);
    return status;
}

static p2p_status export_memory(const p2p_exchange *exchange, const p2p_importers *importers,
                                p2p_vmm *memory, export_info *info)
{
    p2p_status status = P2P_OK;
    if (memory->held && (importers->all_kinds & P2P_HANDLE_FABRIC))
        status = p2p_vmm_export(memory, P2P_HANDLE_FABRIC, &info->fabric);
    if (memory->held && (importers->all_kinds & P2P_HANDLE_POSIX) && status == P2P_OK)
        status = send_to_host(exchange, importers, memory);
    info->bytes = memory->bytes;
    info->alignment = memory->alignment;
    info->kinds = memory->held && status == P2P_OK ? importers->all_kinds : 0;
    info->error = memory->error;
    return status;
}

static p2p_status import_memory(const p2p_exchange *exchange, p2p_handle_kind kind,
                                export_info *info, p2p_vmm *memory)
{
    *memory = (p2p_vmm){.bytes = info->bytes, .alignment = info->alignment, .error = info->error};
    if (!(info->kinds & kind))
        return P2P_OK;
    if (kind == P2P_HANDLE_FABRIC)
        return p2p_vmm_import(memory, kind, &info->fabric);
    int descriptor;
    P2P_TRY(receive_descriptor(exchange, &descriptor));
    p2p_status status = p2p_vmm_import(memory, kind, &descriptor);
    close(descriptor);
    return status;
}

p2p_status p2p_exchange_pass(p2p_exchange *exchange, int owner_rank, const p2p_importers *importers,
                             p2p_vmm *memory)
{
    if (!importers->all_kinds)
        return P2P_OK;
    int rank = exchange->group->rank;
    export_info info = {0};
    p2p_status exported =
        rank == owner_rank ? export_memory(exchange, importers, memory, &info) : P2P_OK;
    P2P_TRY(p2p_group_merge(exchange->group, &info, sizeof info));
    p2p_handle_kind kind = importers->kinds[rank];
    return kind ? import_memory(exchange, kind, &info, memory) : exported;
}
