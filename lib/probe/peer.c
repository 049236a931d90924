/* The public peer-access calls. */
#include "model/machine.h"
#include "probe/cuda.h"
#include "probe/device.h"

static p2p_status check_pair(int accessor, int peer)
{
    P2P_TRY(p2p_device_check(accessor));
    P2P_TRY(p2p_device_check(peer));
    if (accessor == peer)
        return p2p_fail(P2P_ERR_USAGE, "gpu%d is not a peer of itself", peer);
    return P2P_OK;
}

p2p_status p2p_peer_can_access(int accessor, int peer, bool *can)
{
    int answer = 0;
    *can = false;
    P2P_TRY(p2p_device_check(accessor));
    P2P_TRY(p2p_device_check(peer));
    if (accessor != peer)
        P2P_TRY(p2p_cuda(cudaDeviceCanAccessPeer(&answer, accessor, peer),
                         "asking whether gpu%d can access gpu%d", accessor, peer));
    *can = answer != 0;
    return P2P_OK;
}

p2p_status p2p_peer_can_access_each_other(int a, int b, bool *can)
{
    P2P_TRY(p2p_peer_can_access(a, b, can));
    return *can ? p2p_peer_can_access(b, a, can) : P2P_OK;
}

static p2p_status link_attribute(enum cudaDeviceP2PAttr which, int accessor, int peer, int *value)
{
    return p2p_cuda(cudaDeviceGetP2PAttribute(value, which, accessor, peer),
                    "reading the link from gpu%d to gpu%d", accessor, peer);
}

p2p_status p2p_peer_get_link(int accessor, int peer, p2p_link_info *link)
{
    int rank, atomics, arrays;
    bool access;
    P2P_TRY(check_pair(accessor, peer));
    P2P_TRY(p2p_peer_can_access(accessor, peer, &access));
    P2P_TRY(link_attribute(cudaDevP2PAttrPerformanceRank, accessor, peer, &rank));
    P2P_TRY(link_attribute(cudaDevP2PAttrNativeAtomicSupported, accessor, peer, &atomics));
    P2P_TRY(link_attribute(cudaDevP2PAttrCudaArrayAccessSupported, accessor, peer, &arrays));
    *link = (p2p_link_info){rank, access, atomics != 0, arrays != 0};
    return P2P_OK;
}

/* With the accessor current. */
static p2p_status switch_access(int accessor, int peer, bool on, bool *changed)
{
    cudaError_t error =
        on ? cudaDeviceEnablePeerAccess(peer, 0) : cudaDeviceDisablePeerAccess(peer);
    *changed = error == cudaSuccess;
    if (error == (on ? cudaErrorPeerAccessAlreadyEnabled : cudaErrorPeerAccessNotEnabled)) {
        (void)cudaGetLastError(); /* or it would fail the caller's next launch check */
        return P2P_OK;
    }
    p2p_status status = p2p_cuda(error, "%s access from gpu%d to gpu%d",
                                 on ? "enabling" : "disabling", accessor, peer);
    if (error == cudaErrorTooManyPeers)
        p2p_set_error("%s; without NVSwitch a GPU has at most %d peers at a time", p2p_last_error(),
                      P2P_MAX_PEERS);
    return error == cudaErrorInvalidDevice ? P2P_ERR_UNSUPPORTED : status;
}

/* Access is off for certain where it is impossible, or where either GPU has no context. */
static p2p_status may_be_enabled(int accessor, int peer, bool *may)
{
    P2P_TRY(p2p_peer_can_access(accessor, peer, may));
    if (*may)
        P2P_TRY(p2p_context_exists(accessor, may));
    return *may ? p2p_context_exists(peer, may) : P2P_OK;
}

p2p_status p2p_peer_switch(int accessor, int peer, bool on, bool *changed)
{
    bool possible;
    *changed = false;
    P2P_TRY(p2p_cuda_usable());
    P2P_TRY(check_pair(accessor, peer));
    P2P_TRY(on ? p2p_peer_can_access(accessor, peer, &possible)
               : may_be_enabled(accessor, peer, &possible));
    if (!possible && on)
        return p2p_fail(P2P_ERR_UNSUPPORTED, "gpu%d cannot access gpu%d", accessor, peer);
    if (!possible)
        return P2P_OK;
    p2p_context saved;
    P2P_TRY(p2p_context_enter(accessor, &saved));
    p2p_status status = switch_access(accessor, peer, on, changed);
    p2p_context_restore(&saved);
    return status;
}

static p2p_status set_access_both(int a, int b, bool on)
{
    bool first_changed, ignored;
    P2P_TRY(p2p_peer_switch(a, b, on, &first_changed));
    p2p_status status = p2p_peer_switch(b, a, on, &ignored);
    if (status != P2P_OK && first_changed) {
        char message[P2P_ERROR_MAX];
        P2P_TEXT(message, "%s", p2p_last_error());
        (void)p2p_peer_switch(a, b, !on, &ignored);
        p2p_set_error("%s", message);
    }
    return status;
}

p2p_status p2p_peer_enable(int accessor, int peer)
{
    bool changed;
    return p2p_peer_switch(accessor, peer, true, &changed);
}

p2p_status p2p_peer_disable(int accessor, int peer)
{
    bool changed;
    return p2p_peer_switch(accessor, peer, false, &changed);
}

p2p_status p2p_peer_enable_both(int a, int b)
{
    return set_access_both(a, b, true);
}

p2p_status p2p_peer_disable_both(int a, int b)
{
    return set_access_both(a, b, false);
}
