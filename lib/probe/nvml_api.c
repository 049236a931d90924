#include "probe/nvml_api.h"

#include "probe/os.h"

#include <string.h>

static void find_function(void *pointer_address, const char *name)
{
    void *address = p2p_os_nvml_symbol(name);
    memcpy(pointer_address, (const void *)&address, sizeof address);
}

bool p2p_nvml_start(p2p_nvml *nvml)
{
#define FIND(name, ...) find_function((void *)&nvml->name, #name);
    P2P_NVML_FUNCTIONS(FIND)
    return nvml->nvmlInit_v2 && nvml->nvmlShutdown && nvml->nvmlInit_v2() == P2P_NVML_SUCCESS;
}

int64_t p2p_nvml_failure(unsigned result)
{
    bool absent = result == P2P_NVML_ERROR_NOT_SUPPORTED ||
                  result == P2P_NVML_ERROR_INVALID_ARGUMENT ||
                  result == P2P_NVML_ERROR_FUNCTION_NOT_FOUND;
    return absent ? P2P_NVML_NO_VALUE : P2P_NVML_FAILED;
}

static int64_t field_value(const p2p_nvml_field *field)
{
    if (field->result != P2P_NVML_SUCCESS)
        return p2p_nvml_failure(field->result);
    switch (field->type) {
    case P2P_NVML_VALUE_TYPE_UNSIGNED_SHORT:
        return field->value.u16;
    case P2P_NVML_VALUE_TYPE_UNSIGNED_INT:
        return field->value.u32;
    case P2P_NVML_VALUE_TYPE_SIGNED_INT:
        return field->value.i32 >= 0 ? field->value.i32 : P2P_NVML_FAILED;
    case P2P_NVML_VALUE_TYPE_UNSIGNED_LONG:
    case P2P_NVML_VALUE_TYPE_UNSIGNED_LONG_LONG:
    case P2P_NVML_VALUE_TYPE_SIGNED_LONG_LONG:
        return field->value.i64 >= 0 ? field->value.i64 : P2P_NVML_FAILED;
    default:
        return P2P_NVML_FAILED;
    }
}

void p2p_nvml_read_fields(const p2p_monitored *gpu, unsigned id, int count, int64_t *values)
{
    p2p_nvml_field fields[P2P_MAX_NVLINKS];
    for (int i = 0; i < count; i++)
        fields[i] = (p2p_nvml_field){
            .id = id, .scope = (unsigned)i, .result = P2P_NVML_ERROR_NOT_SUPPORTED};
    unsigned result = P2P_NVML_GPU(gpu, nvmlDeviceGetFieldValues, count, fields);
    for (int i = 0; i < count; i++)
        values[i] = result == P2P_NVML_SUCCESS ? field_value(&fields[i]) : p2p_nvml_failure(result);
}

int64_t p2p_nvml_read_field(const p2p_monitored *gpu, unsigned id)
{
    int64_t value;
    p2p_nvml_read_fields(gpu, id, 1, &value);
    return P2P_MAX(value, P2P_UNKNOWN);
}
