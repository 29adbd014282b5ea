/* transitions.c - from every state, toward every goal, with every answer that a plugin can give. */
#include "malloc/locked.h"
#include "region/backlog.h"
#include "region/registration.h"
#include "support/plugin-helpers.h"

enum call { NONE, REGISTER, IS_LOST, UNREGISTER, UNREGISTER_LOST };

static enum call made;
static int answer;
static bool lends;

static int register_range(void *unused, struct pin_range *range)
{
	(void)unused;
	made = REGISTER;
	range->flags |= lends ? PIN_RANGE_BORROWED : 0;
	return answer;
}

static int unregister_range(void *unused, struct pin_range *range)
{
	(void)unused;
	made = range->flags & PIN_RANGE_LOST ? UNREGISTER_LOST : UNREGISTER;
	return answer;
}

static int is_lost(void *unused, const struct pin_range *range)
{
	(void)unused;
	(void)range;
	made = IS_LOST;
	return answer;
}

#define A PIN_ABSENT
#define R PIN_REFUSED
#define O PIN_OWN
#define B PIN_BORROWED
#define I PIN_INTRUDING
#define V PIN_VOID
#define L PIN_LOST

/* The call, and the states after its success and its failure.  Only what a plugin has can be due
 * for a check, so there the first two rows go on to their usual goal. */
static const struct expectation {
	enum call call;
	enum pin_registration_state done, failed;
} expected[PIN_REGISTRATION_STATES][PIN_GOALS] = {
	/* clang-format off */
	/*      KNOWN                      RENEWED                    CHECKED                    GONE */
	[A] = { { REGISTER, O, R },        { REGISTER, O, R },        { REGISTER, O, R },        { NONE, A, A } },
	[R] = { { NONE, R, R },            { REGISTER, O, R },        { NONE, R, R },            { NONE, A, A } },
	[O] = { { NONE, O, O },            { NONE, O, O },            { IS_LOST, O, L },         { UNREGISTER, A, O } },
	[B] = { { NONE, B, B },            { UNREGISTER, A, V },      { IS_LOST, B, L },         { UNREGISTER, A, B } },
	[I] = { { UNREGISTER, R, V },      { UNREGISTER, A, V },      { IS_LOST, I, L },         { UNREGISTER, A, V } },
	[V] = { { UNREGISTER, A, V },      { UNREGISTER, A, V },      { IS_LOST, V, L },         { UNREGISTER, A, V } },
	[L] = { { UNREGISTER_LOST, A, A }, { UNREGISTER_LOST, A, A }, { UNREGISTER_LOST, A, A }, { UNREGISTER_LOST, A, A } },
	/* clang-format on */
};

static char *pages;

static void attach(void)
{
	capture_warnings();
	pages = map_pages(1);
	assert_ok(
		pin_attach_plugin(PLUGIN("scripted", .register_range = register_range,
					 .unregister_range = unregister_range, .is_lost = is_lost),
				  NULL));
}

/* Returns with the lock held. */
static struct pin_region *region_in(struct pin_kind *kind, enum pin_registration_state state)
{
	static struct pin_placement placement;
	struct pin_error error;

	placement.kind = kind;
	struct pin_region *region =
		must_succeed(pin_region_new(&placement, sizeof(*region), &error));

	region->base = pages;
	region->size = page_size();
	pin_lock(&pin_regions_lock);
	pin_region_set_bounds(region, region->size);
	region->phase = PIN_LIVE;
	region->registrations[0].state = state;
	region->recorded_by = state >= PIN_OWN;
	return region;
}

static enum pin_registration_state step(struct pin_region *region)
{
	if (pin_registration_next(region) == 0)
		pin_registration_step(region, 0, NULL);
	pin_unlock(&pin_regions_lock);
	return region->registrations[0].state;
}

START_TEST(each_transition_makes_its_call_and_reaches_its_state)
{
	enum pin_registration_state from = _i / 2 / PIN_GOALS;
	enum pin_goal goal = _i / 2 % PIN_GOALS;
	const struct expectation *expectation = &expected[from][goal];

	attach();
	answer = _i % 2 ? EIO : 0;
	struct pin_region *region = region_in(&pin_pinned_kind, from);

	region->stale = goal == PIN_RENEWED;
	pin_registrations_note_resets(pin_target_at(0), goal == PIN_CHECKED);
	if (goal == PIN_GONE)
		pin_region_set_discarded(region);
	enum pin_registration_state to = step(region);

	ck_assert_int_eq(made, expectation->call);
	ck_assert_int_eq(to, answer ? expectation->failed : expectation->done);
	ck_assert_int_eq(region->parked, answer && made == UNREGISTER);
	ck_assert_int_eq(region->stale, 0);
	if (made != NONE)
		ck_assert_int_eq(region->state == PIN_STATE_DEVICE, to == O || to == B);
}
END_TEST

START_TEST(a_loan_is_an_intrusion_only_on_a_leftover)
{
	attach();
	if (_i) {
		pin_region_set_discarded(region_in(&pin_callers_kind, PIN_OWN));
		pin_unlock(&pin_regions_lock);
	}
	lends = true;
	ck_assert_int_eq(step(region_in(&pin_callers_kind, PIN_ABSENT)), _i ? I : B);
	ck_assert_int_eq(captured_warning_count(), _i);
}
END_TEST

START_TEST(mallocs_region_waits_for_a_retry_when_it_is_put_off)
{
	attach();
	answer = _i ? EEXIST : EAGAIN;
	struct pin_region *region = region_in(&pin_locked_kind, PIN_ABSENT);

	ck_assert_int_eq(step(region), _i ? R : A);
	ck_assert_int_eq(captured_warning_count(), _i);
	answer = 0;
	pin_lock(&pin_regions_lock);
	ck_assert_int_eq(step(region), _i ? R : A);
	pin_lock(&pin_regions_lock);
	region->parked = 0;
	ck_assert_int_eq(step(region), O);
}
END_TEST

void add_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "transitions");

	tcase_add_loop_test(tests, each_transition_makes_its_call_and_reaches_its_state, 0,
			    2 * PIN_REGISTRATION_STATES * PIN_GOALS);
	tcase_add_loop_test(tests, a_loan_is_an_intrusion_only_on_a_leftover, 0, 2);
	tcase_add_loop_test(tests, mallocs_region_waits_for_a_retry_when_it_is_put_off, 0, 2);
}
