#include "bindings/erlang/nif/outbox.h"

namespace ssl2::nif {
namespace {

// A longer list goes back to Erlang to be flattened, which can yield.
constexpr std::size_t kMaxParts = 2048;

}  // namespace

// A message as the caller gave it: a binary, or a list of them.
class Outbox::Data {
 public:
  Data(Env env, Term term) : env_(env), term_(term) {
    if (ErlNifBinary binary{}; enif_inspect_binary(env, term, &binary) != 0) {
      single_ = std::as_bytes(std::span(binary.data, binary.size));
    }
  }

  [[nodiscard]] Data copy_to(Env env) const { return {env, enif_make_copy(env, term_)}; }

  // Calls `visit` on each binary while it returns true.
  template <typename Visit>
  void each_part(const Visit& visit) const {
    if (single_) {
      visit(*single_);
      return;
    }
    for (Term part = 0, rest = term_; enif_get_list_cell(env_, rest, &part, &rest) != 0;) {
      if (!visit(get_bytes(env_, part))) return;
    }
  }

  // None if it has too many parts.
  [[nodiscard]] std::optional<std::size_t> size() const {
    std::size_t bytes = 0;
    std::size_t parts = 0;
    each_part([&](Bytes part) {
      bytes += part.size();
      return ++parts <= kMaxParts;
    });
    return parts <= kMaxParts ? std::optional(bytes) : std::nullopt;
  }

 private:
  Env env_;
  Term term_;
  std::optional<Bytes> single_;
};

void Outbox::open() {
  const std::scoped_lock lock(mutex_);
  if (state_ == State::before_handshake) state_ = State::open;
}

void Outbox::set_header_bytes(unsigned bytes) {
  const std::scoped_lock lock(mutex_);
  header_bytes_ = bytes;
}

Outbox::Sent Outbox::send(Env env, Term term, std::optional<Term> reference, Budget& budget) {
  const Data data(env, term);
  const std::optional<std::size_t> size = data.size();
  if (!size) return {atoms.flatten};
  const std::scoped_lock lock(mutex_);
  if (state_ != State::open) return {make_error(env, refusal_)};
  const std::optional<Header> header = header_for(*size);
  if (!header) return {make_error(env, atoms.emsgsize)};

  if (!queue_.empty() || carrier_) {
    if (!reference) return {atoms.busy};
    Message& message = enqueue(*header, data, 0);
    message.sender = self(env);
    message.reference = enif_make_copy(message.env.get(), *reference);
    if (queue_.size() > 1) return {atoms.wait};
    accept_first(env);
    return {atoms.wait, write_queue(env, budget), pool_->claim_sweeps()};
  }

  const std::size_t total = header->size + *size;
  const std::size_t written = write_direct(*header, data, total, budget);
  traffic_.count(total);
  if (written < total) enqueue(*header, data, written);
  return {atoms.ok, written < total && (budget.left() == 0 || !ring_->await_room()), pool_->claim_sweeps()};
}

std::optional<Outbox::Header> Outbox::header_for(std::size_t size) const {
  Header header{.size = header_bytes_};
  if (header_bytes_ == 0) return header;
  if (size >> (8 * header_bytes_) != 0) return std::nullopt;
  for (std::size_t i = 0; i < header.storage.size(); ++i) header.storage.at(i) = std::byte(size >> (24 - 8 * i));
  return header;
}

std::size_t Outbox::write_direct(const Header& header, const Data& data, std::size_t total, Budget& budget) {
  std::size_t written = 0;
  const auto write = [&](Bytes part) {
    const Bytes allowed = part.first(std::min(part.size(), budget.left()));
    const std::size_t count = ring_->write(allowed, total - written - allowed.size());
    written += count;
    budget.spend(count);
    return count == part.size();
  };
  if (header.size == 0 || write(header.bytes())) data.each_part(write);
  ring_->flush();
  return written;
}

// Large binaries are shared with the caller, not copied.
Outbox::Message& Outbox::enqueue(const Header& header, const Data& data, std::size_t skip) {
  Message message;
  const auto add = [&](Bytes part) {
    const std::size_t skipped = std::min(skip, part.size());
    skip -= skipped;
    if (skipped < part.size()) message.parts.push_back(part.subspan(skipped));
    message.bytes += part.size() - skipped;
    return true;
  };
  Env env = message.env.get();
  Term header_term = 0;
  const std::span<std::byte> header_copy = new_binary(env, header.size, header_term);
  std::ranges::copy(header.bytes(), header_copy.begin());
  add(header_copy);
  data.copy_to(env).each_part(add);
  std::ranges::reverse(message.parts);
  return queue_.emplace_back(std::move(message));
}

bool Outbox::withdraw(Env env, Term reference) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(queue_, [&](const Message& message) {
    return message.reference && enif_is_identical(*message.reference, reference) != 0;
  });
  if (found == queue_.end()) return false;
  if (found == queue_.begin() && first_is_carried()) {
    answer(env, *found, atoms.ok);  // It has been accepted.
    return false;
  }
  queue_.erase(found);
  return true;
}

void Outbox::accept_waiting(Env env) {
  const std::scoped_lock lock(mutex_);
  expect(!carrier_);
  if (queue_.empty()) return;
  Message& first = queue_.front();
  for (auto next = std::next(queue_.begin()); next != queue_.end() && !next->is_marker; next = queue_.erase(next)) {
    first.joined.reserve(first.joined.size() + 1);  // Nothing may throw once `first` points into its binaries.
    first.parts.insert(first.parts.begin(), next->parts.begin(), next->parts.end());
    first.bytes += next->bytes;
    traffic_.count(next->bytes);
    answer(env, *next, atoms.ok);
    first.joined.push_back(std::move(next->env));
  }
}

bool Outbox::pump(Env env, Budget& budget) {
  const std::scoped_lock lock(mutex_);
  return !queue_.empty() && write_queue(env, budget);
}

void Outbox::accept_first(Env env) {
  Message& message = queue_.front();
  if (message.bytes > 0) traffic_.count(message.bytes);
  if (!first_is_carried()) answer(env, message, atoms.ok);
}

bool Outbox::write_queue(Env env, Budget& budget) {
  while (!queue_.empty() && write_first(budget) && !first_is_carried()) {
    queue_.pop_front();
    if (queue_.empty()) break;
    accept_first(env);
    budget.spend(Budget::kStep);
  }
  ring_->flush();
  if (!first_is_carried() || queue_.front().bytes > 0) {
    return !queue_.empty() && (budget.left() == 0 || !ring_->await_room());
  }
  // An empty ring means that the message is encrypted: the engine releases the last plaintext only when its ciphertext
  // is in the carrier's ring.
  if (!encrypted_ && !ring_->await_drained()) {
    encrypted_ = true;
    nif::send(env, *carrier_, atoms.encrypted);
  }
  return false;
}

void Outbox::set_carrier(const ErlNifPid& carrier) {
  const std::scoped_lock lock(mutex_);
  carrier_ = carrier;
}

Term Outbox::transit() {
  const std::scoped_lock lock(mutex_);
  if (!first_is_carried()) return atoms.none;
  return encrypted_ ? atoms.encrypted : atoms.encrypting;
}

bool Outbox::passed_on(Env env) {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(encrypted_, false) || queue_.empty()) return false;
  answer(env, queue_.front(), atoms.ok);
  queue_.pop_front();
  if (!queue_.empty()) accept_first(env);
  return !queue_.empty();
}

// Returns true if the first message is now written.
bool Outbox::write_first(Budget& budget) {
  if (budget.left() == 0) return false;
  Message& message = queue_.front();
  for (; !message.parts.empty(); message.parts.pop_back()) {
    Bytes& part = message.parts.back();
    const Bytes allowed = part.first(std::min(part.size(), budget.left()));
    const std::size_t count = ring_->write(allowed, message.bytes - allowed.size());
    budget.spend(count);
    message.bytes -= count;
    part = part.subspan(count);
    if (!part.empty()) return false;
  }
  return true;
}

void Outbox::answer(Env env, Message& message, Term result) {
  const std::optional<Term> reference = std::exchange(message.reference, std::nullopt);
  if (!reference) return;
  nif::send(env, message.sender, enif_make_tuple2(env, enif_make_copy(env, *reference), result));
}

shm::Position Outbox::end(Env env) {
  const std::scoped_lock lock(mutex_);
  if (state_ != State::ended) {
    refusal_ = atoms.closed;
    for (; queue_.size() > 1; queue_.pop_back()) answer(env, queue_.back(), make_error(env, atoms.closed));
  }
  state_ = State::ended;
  return mark_end();
}

shm::Position Outbox::mark_end() {
  if (!ring_) return 0;
  const shm::Position end = ring_->position() + (queue_.empty() ? 0 : queue_.front().bytes);
  ring_->mark_end(end);
  return end;
}

void Outbox::end_for_halt() {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(state_, State::ended) == State::open) mark_end();
}

bool Outbox::write_for_halt() {
  const std::scoped_lock lock(mutex_);
  if (queue_.empty()) return false;
  Budget budget(nullptr);
  const bool written = write_first(budget);
  ring_->flush();
  return !written;
}

bool Outbox::notify_when_written(Env env, Term reference) {
  const std::scoped_lock lock(mutex_);
  if (queue_.empty()) return false;
  Message& marker = queue_.emplace_back();
  marker.is_marker = true;
  marker.sender = self(env);
  marker.reference = enif_make_copy(marker.env.get(), reference);
  return true;
}

void Outbox::fail(Env env, Term reason) {
  const std::scoped_lock lock(mutex_);
  if (state_ != State::ended) refusal_ = reason;
  state_ = State::ended;
  for (Message& message : queue_) answer(env, message, make_error(env, reason));
  if (first_is_carried()) nif::send(env, *carrier_, atoms.encrypted);
  queue_.clear();
}

void Outbox::release(Engine engine) {
  const std::scoped_lock lock(mutex_);
  if (ring_ && engine == Engine::has_let_go) ring_->reclaim();
  ring_.reset();
}

void Outbox::sweep() {
  const std::scoped_lock lock(mutex_);
  if (ring_) ring_->sweep();
}

std::size_t Outbox::queued_bytes() {
  const std::scoped_lock lock(mutex_);
  return queue_.empty() ? 0 : queue_.front().bytes;
}

Term Outbox::traffic(Env env) {
  const std::scoped_lock lock(mutex_);
  return traffic_.term(env);
}

}  // namespace ssl2::nif
