#!/usr/bin/env bash
# Shows that the models can fail. Each mutant breaks one line in a copy of the runtime, and the
# model named with it must then fail in the way named. An argument selects the mutants whose file
# starts with it.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
only=${1:-}
copy=$checkout/target/mutants
rm -rf "$copy/fastsgx-common" "$copy/verify"
mkdir -p "$copy"
cp -r "$checkout"/{fastsgx-common,verify,Cargo.lock} "$copy"
cd "$copy"
# A warning quotes source code, which in the log could pass for a symptom.
sed -i '1i #![allow(warnings)]' verify/tests/{loom,steps}/main.rs
cat >Cargo.toml <<EOF
[workspace]
members = ["verify"]
exclude = ["fastsgx-common"]
resolver = "2"
$(sed -n '/^\[workspace.package\]/,/^$/p' "$checkout/Cargo.toml")
[profile.dev]
debug = false
[profile.dev.package]
fastsgx-verify = { codegen-units = 256 }
$(grep -E '^(generator|loom) = ' "$checkout/Cargo.toml")
EOF
# A mutant changes one function, so most of the last build still holds.
export CARGO_INCREMENTAL=1 CARGO_TARGET_DIR=$copy/target

# mutant NAME FILE LINE REPLACEMENT MODEL SYMPTOM [steps]
mutant() {
    [[ $2 == "$only"* ]] || return 0
    local file=fastsgx-common/src/$2 test=${7:-loom} source
    source=$(<"$checkout/$file")
    if [[ $source != *"$3"* ]]; then
        echo "mutant \"$1\": $2 no longer has: $3" >&2
        exit 1
    fi
    printf '%s\n' "${source/"$3"/"$4"}" >"$file"
    if ! cargo test --quiet --features loom --test "$test" --no-run 2>log; then
        cat log
        echo "mutant \"$1\" does not compile" >&2
        exit 1
    fi
    if cargo test --quiet --features loom --test "$test" -- --nocapture "$5" >log 2>&1 || ! grep -qE "$6" log; then
        cat log
        echo "mutant \"$1\" was not caught by $5" >&2
        exit 1
    fi
    echo "caught: $1 ($(grep -oEm1 "$6" log))"
    cp "$checkout/$file" "$file"
}

mutant "no hazard check" allocator/segments.rs \
    'pinned | 1 << (segment % 64)' 'pinned' \
    the_papers_aba_schedule 'reused while a hazard names it'
mutant "a relaxed publication" memory.rs \
    'compare_exchange(0, header, SeqCst' 'compare_exchange(0, header, Relaxed' \
    a_receiver_follows_a_stream 'a message is torn'
mutant "no second look before a sleep" worker/wait.rs \
    'let outcome = attempt(self, Look::Exact);' 'let outcome: Result<Option<T>, Error> = Ok(None);' \
    a_send_wakes_a_receiver 'deadlock'
mutant "a woken worker wakes no other" worker/wait.rs \
    'self.wake_next(set)' '()' \
    a_receiver_that_one_batch_woke 'deadlock'
mutant "a standby passes no wake-up on" worker/standby.rs \
    '*must_pass_on = true;' '' \
    a_standby_takes_or_passes_on 'deadlock'
mutant "a standby's name stays" worker/standby.rs \
    'let _ = self.memory.cas(at, name, 0);' '' \
    a_standby_takes_or_passes_on 'deadlock'
mutant "the head moves before the backlog is flagged" worker/recv.rs \
    'domain.set_has_backlog(true);' '' \
    a_message_on_its_way_to_the_backlog 'reordered|was missed'
mutant "an item that has an owner is taken" allocator/owners.rs \
    'if self.take(memory, item, owner) {' 'if self.take(memory, item, owner) || true {' \
    a_take_that_was_overtaken 'two owners|freed twice'
mutant "a freed item stays marked" allocator/owners.rs \
    'memory.take_bit(word, item);' '' \
    a_take_that_was_overtaken 'Full'
mutant "the end leaves the link open" host/salvage.rs \
    'if self.slots_left(tail) == 0 {' 'if false {' \
    a_send_that_races_the_end 'lost or doubled'
mutant "a reply ignores that its caller gave up" call/reply_slot.rs \
    'state & ABANDONED == 0' 'true' \
    a_reply_races_with_its_caller_giving_up 'the two ends disagree'
mutant "a reply slot is reused under a late reply" call/reply_slot.rs \
    '(state & LOCKED == 0).then_some(slot)' 'Some(slot)' \
    a_reply_races_with_its_caller_giving_up "got another's reply"
mutant "a caller sleeps on a reply that is half written" call/reply_slot.rs \
    '(state & LOCKED == 0).then_some(state | ASLEEP)' 'Some(state | ASLEEP)' \
    a_reply_arrives_whole 'deadlock'
mutant "no second look at who holds a request" call/pending.rs \
    'holders().any(|eid| eid == gone)' 'true' \
    a_domain_that_has_forwarded_may_go 'depends on its relay'
mutant "a reply slot that seemed free is taken unchecked" call/slot_map.rs \
    '& 1 << bit != 0 {' '& 0 != 0 {' \
    two_workers_never_get_one_reply_slot 'two calls share a reply slot'
mutant "deferred frames are sent with no lock" frame/deferred.rs \
    'let mut outboxes = domain.lock(&domain.deferred_frames().outboxes);' \
    'let mut outboxes = core::mem::take(&mut *domain.lock(&domain.deferred_frames().outboxes));' \
    a_deferred_frame_is_not_overtaken 'was overtaken'
mutant "a frame that finds no buffer holds up other inboxes" frame/deferred.rs \
    'outbox.streams.rotate_left(1);' '' \
    a_deferred_frame_that_finds_no_buffer 'was held up'
mutant "no second scan of the hazards" allocator/segments.rs \
    'if pinned(segment / 64, budget)? >> (segment % 64) & 1 == 0 {' 'if true {' \
    pinned_since_the_first_look 'reused while a hazard names it' steps
mutant "an interrupted wake-up is left" host/mod.rs \
    'worker.finish_waking();' '' \
    a_call_that_has_interrupted 'the server sleeps on' steps
mutant "no count of enrolments" wake/mod.rs \
    '1 << 32 | 1' '1' \
    a_count_that_has_missed_a_sleeper 'a sleeper is not counted' steps
mutant "the client is checked before the tail is read" queue/producer.rs \
    'let tail = self.pin.protect(' \
    'let early = is_gone(); let is_gone = || early; let tail = self.pin.protect(' \
    a_sender_to_a_queue_that_stays_empty 'a newcomer gets an old message' steps
mutant "no fence behind a client" host/salvage.rs \
    'let mut is_fenced = false;' 'let mut is_fenced = true;' \
    a_sender_to_a_queue_that_stays_empty 'a newcomer gets an old message' steps
mutant "a send forgets which instance it was meant for" worker/send.rs \
    'is_down || region.has_restarted(self.eid, self.began)' 'is_down' \
    restarts::a_sender 'a newcomer gets an old message|two owners' steps
mutant "a restart leaves the old calls open" host/restart.rs \
    'for slot in 0..used as u32 {' 'for slot in 0..0 {' \
    restarts::a_replier "got another's reply" steps
mutant "an extension is taken from a pool that uses it" allocator/extensions.rs \
    'memory.fetch_add(words.at(extension), COUNT_ONE)' 'read(extension)' \
    an_extension_serves_one_pool 'two owners'
mutant "a callee does not wake for a free buffer" call/mod.rs \
    'worker.watch_slow_callers();' '' \
    a_deferred_reply_reaches 'deadlock'
mutant "a request overtakes one that is held back" worker/recv.rs \
    '&& !is_holding' '' \
    held_requests_are_released 'is not held|reordered'
