//! `wfx serve`, on the embedded store and on PostgreSQL.

mod api;
mod bad_requests;
mod changes;
mod client;
mod http;
mod isolation;
mod large_runs;
mod memory;
mod outside_cluster;
mod outside_machine;
mod outside_races;
mod outside_schemathesis;
mod outside_shell;
mod postgres;
mod quotas;
mod recovery;
mod released;
mod sharing;
mod site;
mod tenants;
mod traces;
mod webhooks;

/// Makes two tests of each function, one for each store.
macro_rules! on_both_stores {
    ($($file:ident::$test:ident,)*) => {
        mod embedded {
            $(#[test]
            fn $test() {
                super::$file::$test(&super::site::Site::embedded());
            })*
        }

        mod outside_postgres {
            $(#[test]
            #[ignore = "needs PostgreSQL: make test-full"]
            fn $test() {
                super::$file::$test(&super::site::Site::on(&super::postgres::Postgres::start()));
            })*
        }
    };
}

on_both_stores! {
    api::one_idempotency_key_makes_one_run,
    api::pages_hold_each_run_once,
    api::events_follow_a_run_and_go_on_from_the_last_id,
    api::a_run_is_stopped_answered_resumed_forked_audited_and_deleted,
    api::a_live_run_takes_an_answer,
    api::only_what_changed_is_paid_for_and_an_approval_is_asked_about,
    api::forks_share_a_transcript_until_the_last_is_deleted,
    api::saved_workflows_run_by_name_and_as_children,
    bad_requests::oversized_malformed_nested_and_slow_requests_are_refused,
    changes::a_tenant_sees_and_undoes_changes_while_it_may_write,
    client::the_run_commands_work_on_a_server,
    isolation::no_route_tells_a_stranger_anything,
    isolation::a_tenant_reaches_nothing_of_the_host_or_of_another,
    isolation::a_revoked_token_opens_nothing_and_no_token_is_ever_shown,
    isolation::a_tenant_has_only_its_own_models_and_grants,
    isolation::a_tenant_is_given_nothing_of_the_operators_own,
    quotas::quotas_on_runs_and_calls_refuse_or_hold_back,
    quotas::a_quota_of_cost_suspends_runs_and_needs_a_price,
    webhooks::a_webhook_is_signed_and_tried_until_it_takes_the_news,
    quotas::quotas_on_tokens_and_storage_suspend_runs_that_can_go_on,
    quotas::use_is_charged_though_the_server_is_killed_at_once,
    quotas::a_tenant_sees_its_use_finds_its_runs_and_frees_storage,
    large_runs::a_large_run_is_stored_forked_read_and_deleted_whole,
    large_runs::messages_that_are_flushed_alone_are_kept,
    quotas::a_tenant_is_advised_only_what_it_can_do,
    quotas::a_deleted_run_gives_back_all_its_storage,
    quotas::a_resume_keeps_nothing_that_the_operator_took_away,
    recovery::accepted_runs_go_on_after_a_kill,
    recovery::a_shutdown_lets_calls_end_and_hands_runs_over,
    recovery::the_tenant_whose_runs_keep_crashing_the_server_is_set_aside_alone,
    recovery::a_tenant_that_held_much_memory_at_a_crash_waits_for_the_others,
    recovery::a_shutdown_does_not_let_a_timeout_beat_the_call_that_it_held_back,
    recovery::a_timer_keeps_its_deadline_through_restarts,
    recovery::a_takeover_under_new_limits_forks_once,
    sharing::runs_queue_for_a_full_pool_and_are_evicted_while_their_calls_go_on,
    sharing::a_newcomer_gets_a_slot_beside_tenants_with_long_calls,
    sharing::a_run_that_waits_long_is_evicted_and_goes_on_where_it_was,
    sharing::time_in_the_queue_for_a_sandbox_does_not_put_off_an_eviction,
    sharing::tenants_take_turns_at_the_agent_slots,
    sharing::runs_complete_beside_loops_bombs_recursion_and_floods,
}
