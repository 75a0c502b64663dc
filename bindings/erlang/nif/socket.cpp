#include "bindings/erlang/nif/socket.h"

namespace ssl2::nif {

Term Socket::send(Env env, Term data, std::optional<Term> reference) {
  Budget budget(env);
  const Outbox::Sent sent = outbox.send(env, data, reference, budget);
  if (sent.needs_service) ask_for_service(env);
  if (sent.needs_sweeps) tell_dispatcher(env, atoms.sweep);
  return sent.result;
}

Term Socket::receive(Env env, std::size_t length, Term reference) {
  Budget budget(env);
  const Inbox::Outcome outcome = inbox.receive(env, length, reference, budget);
  follow_up(env, outcome);
  return outcome.result;
}

Term Socket::configure(Env env, Term options) {
  unsigned header_bytes = 0;
  const Term result = inbox.configure(env, options, header_bytes);
  if (result != atoms.ok) return result;
  outbox.set_header_bytes(header_bytes);
  return kick(env);
}

Term Socket::set_owner(Env env, const ErlNifPid& owner) {
  bool alive = false;
  if (!inbox.set_owner(env, owner, alive)) return make_error(env, atoms.closed);
  if (!alive) tell_dispatcher(env, atoms.owner_down);
  return atoms.ok;
}

Term Socket::kick(Env env) {
  Budget budget(env);
  const Inbox::Outcome outcome = inbox.deliver(env, false, dispatcher_, budget);
  follow_up(env, outcome);
  if (!outcome.needs_service) return outcome.result;
  ask_for_service(env);
  return orphaned_ ? atoms.more : outcome.result;
}

// Each direction has its own share of the budget, so that neither starves the other.
Term Socket::serve(Env env, bool can_decode, Budget& budget) {
  if (can_decode) service_asked_ = false;
  Budget sending(nullptr);
  const bool more_to_send = outbox.pump(env, sending);
  const Inbox::Outcome outcome = inbox.deliver(env, can_decode, self(env), budget);
  budget.spend(Budget::kBytes - sending.left() + Budget::kStep);
  follow_up(env, outcome);
  if (outcome.result != atoms.ok) return can_decode ? outcome.result : atoms.more;
  return more_to_send || outcome.needs_service ? atoms.more : atoms.ok;
}

void Socket::ask_for_service(Env env) {
  if (!service_asked_.exchange(true)) tell_dispatcher(env, atoms.service);
}

void Socket::release(Env env) {
  outbox.fail(env, atoms.closed);
  outbox.release(Outbox::Engine::has_let_go);
  orphan(env);
}

void Socket::orphan(Env env) {
  orphaned_ = true;
  outbox.fail(env, atoms.closed);
  outbox.release(Outbox::Engine::may_be_reading);
  inbox.orphan();
}

void Socket::abandon(Env env) {
  orphan(env);
  inbox.stop(Inbox::Unread::discard);
  Budget budget(nullptr);
  inbox.deliver(env, false, dispatcher_, budget);
}

void Socket::report_violation(Env env) {
  orphan(env);
  inbox.stop(Inbox::Unread::discard);
  tell_dispatcher(env, atoms.violation);
}

void Socket::down(Env env, const ErlNifPid& pid) {
  if (inbox.is_owner(pid)) tell_dispatcher(env, atoms.owner_down);
}

void Socket::follow_up(Env env, const Inbox::Outcome& outcome) {
  if (outcome.finished) tell_dispatcher(env, atoms.finished);
}

void Socket::tell_dispatcher(Env env, Term tag) {
  nif::send(env, dispatcher_, enif_make_tuple2(env, tag, enif_make_resource(env, this)));
}

}  // namespace ssl2::nif
