/* What there is to say about one match. */
#include "compare/steps.h"

const p2p_outcome_traits p2p_match_outcomes[P2P_MATCH_OUTCOME_COUNT] = {
    [P2P_MATCH_LOST] = {"lost", .order = 0, .judged = true, .listed = true},
    [P2P_MATCH_WORSE] = {"worse", .order = 1, .judged = true, .listed = true},
    [P2P_MATCH_UNJUDGED] = {"unjudged", .order = 2, .listed = true},
    [P2P_MATCH_NOISY] = {"noisy", .order = 3, .judged = true, .listed = true},
    [P2P_MATCH_BETTER] = {"better", .order = 4, .judged = true, .listed = true},
    [P2P_MATCH_SAME] = {"same", .order = 5, .judged = true},
    [P2P_MATCH_ADDED] = {"added", .order = 6},
    [P2P_MATCH_OMITTED] = {"omitted", .order = 7},
};

bool p2p_match_fails(const p2p_comparison *comparison, const p2p_match *match)
{
    return match->outcome == P2P_MATCH_LOST || match->outcome == P2P_MATCH_WORSE ||
           (match->outcome == P2P_MATCH_NOISY && comparison->check.strict);
}

double p2p_match_loss(const p2p_match *match)
{
    return match->low.significant ? 1 - match->low.rate / match->before : match->loss;
}

const p2p_row *p2p_match_row(const p2p_comparison *comparison, const p2p_match *match,
                             const p2p_machine **machine)
{
    *machine = match->new_row ? &comparison->new_run->machine : match->old_machine;
    return match->new_row ? match->new_row : match->old_row;
}

p2p_phrase p2p_measurement_name(const p2p_machine *machine, const p2p_row *row)
{
    p2p_phrase name = p2p_row_name(machine, row);
    if (row->test->pattern->one_executor && p2p_row_scope(row) == P2P_SCOPE_PEER)
        P2P_TEXT_ADD(name.text, " ", "by %s", p2p_endpoint_full_label(machine, row->executor).text);
    if (row->series == P2P_SERIES_SIZE)
        P2P_TEXT_ADD(name.text, " ", "at %s", p2p_size_label(row->bytes).text);
    else if (row->series == P2P_SERIES_SMS)
        P2P_TEXT_ADD(name.text, " ", "with %d SMs", row->sms);
    else if (row->series == P2P_SERIES_SOAK)
        P2P_TEXT_ADD(name.text, " ", "in the soak");
    return name;
}
