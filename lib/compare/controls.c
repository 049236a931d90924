/* Clocks and temperatures change during a run, so a row that was measured again at its end may be
 * slower with nothing wrong. The healthy controls that were measured beside it tell by how much. */
#include "compare/steps.h"

#include "verdict/thresholds.h"

#include <math.h>

/* A control's rate at the end of the run over its fastest earlier sample; NAN without samples. */
static double change_of(const p2p_row *control)
{
    double earlier = NAN;
    for (size_t i = 0; i < control->samples_kept; i++)
        if (control->samples[i].superseded)
            earlier = fmax(earlier, control->samples[i].value);
    return control->value / earlier;
}

/* The least that a control of the row slowed, as a factor; 1 if it has none. */
static double slowing_beside(const p2p_row_index *controls, const p2p_row *row)
{
    double factor = NAN;
    for (size_t i = 0; i < controls->count; i++) {
        const p2p_row *control = controls->rows[i].row;
        bool similar = control->test == row->test && control->path == row->path &&
                       control->bytes == row->bytes && control->src.kind == row->src.kind;
        if (row->control ? control == row : similar)
            factor = fmax(factor, change_of(control));
    }
    return factor < 1 ? fmax(factor, 1 - p2p_thresholds.regression_most_slowing) : 1;
}

void p2p_allow_for_controls(const p2p_comparison *comparison, const p2p_row_index *controls,
                            const p2p_history *history, p2p_match *match)
{
    p2p_row corrected = *match->new_row;
    if (!corrected.rechecked || p2p_test_is_latency(corrected.test))
        return;
    double factor = slowing_beside(controls, match->new_row);
    corrected.value /= factor;
    p2p_match fair = *match;
    fair.new_row = &corrected;
    fair.after = corrected.value;
    p2p_history lowered = *history;
    lowered.p10 *= factor;
    lowered.slowest *= factor;
    p2p_judge_figures(comparison, &lowered, &fair);
    match->low = fair.low;
    if (match->outcome == P2P_MATCH_WORSE && fair.outcome != P2P_MATCH_WORSE) {
        match->outcome = P2P_MATCH_NOISY;
        match->why = "healthy links that were measured again beside it slowed as much";
    }
}
