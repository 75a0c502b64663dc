// Erlang terms, resources and messages, with C++ lifetimes.
#pragma once

#include <erl_nif.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <span>
#include <string>
#include <utility>

namespace ssl2::nif {

using Env = ErlNifEnv*;
using Term = ERL_NIF_TERM;
using Bytes = std::span<const std::byte>;

struct Atoms {
  explicit Atoms(Env env = nullptr) : env_(env) {}

 private:
  Env env_;
  [[nodiscard]] Term make(const char* name) const { return env_ == nullptr ? 0 : enif_make_atom(env_, name); }

 public:
  Term ok = make("ok"), error = make("error"), true_ = make("true"), false_ = make("false");
  Term undefined = make("undefined"), open = make("open"), closed = make("closed"), more = make("more");
  Term wait = make("wait"), busy = make("busy"), flatten = make("flatten"), decode = make("decode");
  Term stale = make("stale"), service = make("service"), sweep = make("sweep"), violation = make("violation");
  Term owner_down = make("owner_down"), finished = make("finished"), yield = make("yield");
  Term active = make("active"), once = make("once"), packet = make("packet"), packet_size = make("packet_size");
  Term mode = make("mode"), list = make("list"), binary = make("binary"), header = make("header");
  Term exit_on_close = make("exit_on_close"), invalid_packet = make("invalid_packet");
  Term sync = make("sync"), sync_first = make("sync_first"), keep = make("keep");
  Term none = make("none"), encrypting = make("encrypting"), encrypted = make("encrypted");
  Term unsent = make("unsent"), unacknowledged = make("unacknowledged"), delivered = make("delivered");
  Term set_options = make("set_options");
  Term einval = make("einval"), emsgsize = make("emsgsize"), enotconn = make("enotconn"), enomem = make("enomem");
};
inline Atoms atoms;

// Becomes `badarg' at the NIF's boundary.
struct BadArgument {};

inline void expect(bool condition) {
  if (!condition) throw BadArgument();
}

inline std::uint64_t get_uint(Env env, Term term) {
  ErlNifUInt64 value = 0;
  expect(enif_get_uint64(env, term, &value) != 0);
  return value;
}

inline Bytes get_bytes(Env env, Term term) {
  ErlNifBinary binary{};
  expect(enif_inspect_binary(env, term, &binary) != 0);
  return std::as_bytes(std::span(binary.data, binary.size));
}

inline std::span<const Term> get_tuple(Env env, Term term, int arity) {
  int size = 0;
  const Term* elements = nullptr;
  expect(enif_get_tuple(env, term, &size, &elements) != 0 && size == arity);
  return {elements, static_cast<std::size_t>(size)};
}

inline ErlNifPid get_pid(Env env, Term term) {
  ErlNifPid pid{};
  expect(enif_get_local_pid(env, term, &pid) != 0);
  return pid;
}

inline ErlNifPid self(Env env) {
  ErlNifPid pid{};
  enif_self(env, &pid);
  return pid;
}

inline Term make_bool(bool value) { return value ? atoms.true_ : atoms.false_; }
inline Term make_error(Env env, Term reason) { return enif_make_tuple2(env, atoms.error, reason); }
inline Term make_ok(Env env, Term value) { return enif_make_tuple2(env, atoms.ok, value); }

inline std::span<std::byte> new_binary(Env env, std::size_t size, Term& term) {
  return std::as_writable_bytes(std::span(enif_make_new_binary(env, size, &term), size));
}

// The message must be a term of `env`, which is the calling process's or a callback's.
inline void send(Env env, const ErlNifPid& to, Term message) { enif_send(env, &to, nullptr, message); }

// Another build of this library may have been loaded before, with objects of another layout. The VM finds resource
// types and drivers by name, so each copy in memory has names of its own.
inline std::string name_in_this_library(const std::string& name) {
  return name + "_" + std::to_string(reinterpret_cast<std::uintptr_t>(&atoms));
}

// An environment whose terms outlive the call.
struct FreeEnv {
  void operator()(Env env) const { enif_free_env(env); }
};
using OwnEnv = std::unique_ptr<ErlNifEnv, FreeEnv>;
inline OwnEnv new_env() { return OwnEnv(enif_alloc_env()); }

// A counted reference to a T that the VM's garbage collector can also hold.
template <typename T>
class Resource {
 public:
  // If T has a member `down`, that is its monitors' callback. `stop` is enif_select's.
  static bool declare(Env env, const char* name, ErlNifResourceStop* stop = nullptr) {
    ErlNifResourceTypeInit callbacks{};
    callbacks.dtor = [](Env, void* object) { static_cast<T*>(object)->~T(); };
    callbacks.stop = stop;
    if constexpr (requires { &T::down; }) {
      callbacks.down = [](Env caller, void* object, ErlNifPid* pid, ErlNifMonitor*) {
        static_cast<T*>(object)->down(caller, *pid);
      };
    }
    const auto flags = static_cast<ErlNifResourceFlags>(ERL_NIF_RT_CREATE | ERL_NIF_RT_TAKEOVER);
    type = enif_open_resource_type_x(env, name_in_this_library(name).c_str(), &callbacks, flags, nullptr);
    return type != nullptr;
  }

  // T's constructor must not throw, since the VM runs the destructor regardless.
  template <typename... Arguments>
  static Resource make(Arguments&&... arguments) {
    return Resource(new (enif_alloc_resource(type, sizeof(T))) T(std::forward<Arguments>(arguments)...));
  }

  // Valid for the length of the call.
  static T& get(Env env, Term term) {
    void* object = nullptr;
    expect(enif_get_resource(env, term, type, &object) != 0);
    return *static_cast<T*>(object);
  }

  Resource(const Resource& other) : object_(other.object_) { enif_keep_resource(object_); }
  Resource& operator=(const Resource&) = delete;
  ~Resource() { enif_release_resource(object_); }

  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  [[nodiscard]] Term term(Env env) const { return enif_make_resource(env, object_); }

 private:
  explicit Resource(T* object) : object_(object) {}

  static inline ErlNifResourceType* type = nullptr;
  T* object_;
};

// What one NIF call may still do, counted in bytes copied. It is charged to the calling process at the end.
class Budget {
 public:
  // A quarter of a millisecond into memory that is mapped, and under one into fresh pages.
  static constexpr std::size_t kBytes = std::size_t{256} * 1024;
  // What sending a message or visiting a socket costs, in the same unit.
  static constexpr std::size_t kStep = 1024;

  explicit Budget(Env env) : env_(env) {}
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget() {
    const auto percent = static_cast<int>(std::min(spent_, 2 * kBytes) * 25 / kBytes);
    if (env_ != nullptr && percent > 0) enif_consume_timeslice(env_, percent);
  }

  [[nodiscard]] std::size_t left() const { return spent_ < kBytes ? kBytes - spent_ : 0; }
  void spend(std::size_t bytes) { spent_ += bytes; }

 private:
  Env env_;
  std::size_t spent_ = 0;
};

}  // namespace ssl2::nif
