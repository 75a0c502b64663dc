// The functions of ssl2_nif.erl, which documents them. Each unpacks its arguments and makes one call.

#include <erl_driver.h>

#include <array>
#include <system_error>

#include "bindings/erlang/nif/channel.h"
#include "bindings/erlang/nif/halt.h"
#include "bindings/erlang/nif/link.h"
#include "bindings/erlang/nif/shared_map.h"
#include "shm/address_space.h"

namespace ssl2::nif {
namespace {

using Arguments = const Term*;

Term posix_atom(Env env, int number) { return enif_make_atom(env, erl_errno_id(number)); }

// No exception may reach the VM.
template <Term (*Function)(Env, Arguments)>
Term guarded(Env env, int /*count*/, Arguments arguments) noexcept {
  try {
    return Function(env, arguments);
  } catch (const shm::Violation& violation) {
    const Term text = enif_make_string(env, violation.what(), ERL_NIF_LATIN1);
    return enif_raise_exception(env, enif_make_tuple2(env, atoms.violation, text));
  } catch (const std::system_error& error) {
    return make_error(env, posix_atom(env, error.code().value()));
  } catch (const std::length_error&) {
    return make_error(env, atoms.emsgsize);
  } catch (const std::bad_alloc&) {
    return make_error(env, atoms.enomem);
  } catch (...) {
    return enif_make_badarg(env);
  }
}

// For calls in a user's process, which must not crash because the engine misbehaves.
template <Term (*Function)(Env, Socket&, Arguments)>
Term on_socket(Env env, Arguments arguments) {
  Socket& socket = Resource<Socket>::get(env, arguments[0]);
  try {
    return Function(env, socket, arguments + 1);
  } catch (const shm::Violation&) {
    socket.report_violation(env);
    return make_error(env, atoms.closed);
  }
}

ipc::Fd take_descriptor(Env env, Term term) { return Resource<Descriptor>::get(env, term).take(); }

Term posix(Env env, Arguments arguments) { return posix_atom(env, static_cast<int>(get_uint(env, arguments[0]))); }

Term dup(Env env, Arguments arguments) {
  return make_ok(env,
                 Resource<Descriptor>::make(ipc::duplicate(static_cast<int>(get_uint(env, arguments[0])))).term(env));
}

Term fd_number(Env env, Arguments arguments) {
  return enif_make_int(env, Resource<Descriptor>::get(env, arguments[0]).number());
}

Term fd_option(Env env, Arguments arguments) {
  int level = 0;
  int name = 0;
  expect(enif_get_int(env, arguments[2], &level) != 0 && enif_get_int(env, arguments[3], &name) != 0);
  const Descriptor& socket = Resource<Descriptor>::get(env, arguments[0]);
  return make_ok(env, socket.option(env, arguments[1] == atoms.set_options, level, name, get_bytes(env, arguments[4])));
}

Term fd_close(Env env, Arguments arguments) {
  take_descriptor(env, arguments[0]);
  return atoms.ok;
}

Term shared_map_new(Env env, Arguments arguments) {
  expect(enif_is_map(env, arguments[0]) != 0);
  return Resource<SharedMap>::make(arguments[0]).term(env);
}

Term shared_map_find(Env env, Arguments arguments) {
  return Resource<SharedMap>::get(env, arguments[0]).find(env, arguments[1]);
}

Term halt_driver(Env env, Arguments /*none*/) { return enif_make_string(env, halt::driver().c_str(), ERL_NIF_LATIN1); }

Term spare_address_space(Env env, Arguments /*none*/) { return enif_make_uint64(env, shm::spare_address_space()); }

Term start_link(Env env, ipc::Fd socket) {
  expect(static_cast<bool>(socket));
  const auto link = Resource<Link>::make(std::move(socket));
  link->start(env);
  return make_ok(env, link.term(env));
}

Term link_connect(Env env, Arguments arguments) {
  const Bytes path = get_bytes(env, arguments[0]);
  return start_link(env, ipc::Link::connect({reinterpret_cast<const char*>(path.data()), path.size()}));
}

Term link_open(Env env, Arguments arguments) { return start_link(env, take_descriptor(env, arguments[0])); }

Term link_send(Env env, Arguments arguments) {
  std::vector<ipc::Fd> fds;
  for (Term fd = 0, rest = arguments[2]; enif_get_list_cell(env, rest, &fd, &rest) != 0;) {
    fds.push_back(take_descriptor(env, fd));
    expect(static_cast<bool>(fds.back()));
  }
  Resource<Link>::get(env, arguments[0]).send(env, get_bytes(env, arguments[1]), std::move(fds));
  return atoms.ok;
}

Term link_service(Env env, Arguments arguments) { return Resource<Link>::get(env, arguments[0]).service(env); }

Term link_close(Env env, Arguments arguments) {
  Resource<Link>::get(env, arguments[0]).close(env);
  return atoms.ok;
}

Term channel_map(Env env, Arguments arguments) {
  const shm::Geometry geometry{static_cast<std::uint32_t>(get_uint(env, arguments[0])), get_uint(env, arguments[1])};
  const auto spin_limit = enif_is_atom(env, arguments[4]) != 0 ? shm::Spinner::kDefaultLimit
                                                               : std::chrono::microseconds(get_uint(env, arguments[4]));
  const auto channel = Resource<Channel>::make(
      client::map_channel(geometry, take_descriptor(env, arguments[2]), take_descriptor(env, arguments[3])), self(env),
      spin_limit);
  channel->start(env);
  return make_ok(env, channel.term(env));
}

Term channel_open(Env env, Arguments arguments) {
  return Resource<Channel>::get(env, arguments[0]).open(get_uint(env, arguments[1]), Api(env, arguments[2])).term(env);
}

Term channel_release(Env env, Arguments arguments) {
  Resource<Channel>::get(env, arguments[0]).release(env, get_uint(env, arguments[1]));
  return atoms.ok;
}

Term channel_end(Env env, Arguments arguments) {
  Resource<Channel>::get(env, arguments[0]).end(env);
  return atoms.ok;
}

Term channel_exit(Env env, Arguments arguments) {
  const shm::Delivery delivery = Resource<Channel>::get(env, arguments[0]).exit();
  const std::array stages{atoms.undefined, atoms.unsent, atoms.unacknowledged, atoms.delivered};
  return enif_make_tuple2(env, stages.at(static_cast<std::size_t>(delivery.stage)),
                          enif_make_uint(env, delivery.progress));
}

Term channel_poll(Env env, Arguments arguments) {
  return Resource<Channel>::get(env, arguments[0]).poll(env, arguments[1] == atoms.true_);
}

Term channel_sweep(Env env, Arguments arguments) {
  enif_consume_timeslice(env, 50);
  return Resource<Channel>::get(env, arguments[0]).sweep();
}

Term send_now(Env env, Socket& socket, Arguments arguments) { return socket.send(env, arguments[0], std::nullopt); }

Term send_or_wait(Env env, Socket& socket, Arguments arguments) { return socket.send(env, arguments[0], arguments[1]); }

Term withdraw(Env env, Socket& socket, Arguments arguments) {
  return make_bool(socket.outbox.withdraw(env, arguments[0]));
}

Term accept_waiting(Env env, Socket& socket, Arguments /*arguments*/) {
  socket.outbox.accept_waiting(env);
  return atoms.ok;
}

Term set_carrier(Env env, Socket& socket, Arguments arguments) {
  socket.outbox.set_carrier(get_pid(env, arguments[0]));
  return atoms.ok;
}

Term transit(Env /*env*/, Socket& socket, Arguments /*none*/) { return socket.outbox.transit(); }

Term passed_on(Env env, Socket& socket, Arguments /*none*/) {
  if (socket.outbox.passed_on(env)) socket.ask_for_service(env);
  return atoms.ok;
}

Term end_output(Env env, Socket& socket, Arguments /*none*/) { return enif_make_uint64(env, socket.outbox.end(env)); }

Term await_written(Env env, Socket& socket, Arguments arguments) {
  return socket.outbox.notify_when_written(env, arguments[0]) ? atoms.wait : atoms.ok;
}

Term fail_output(Env env, Socket& socket, Arguments arguments) {
  expect(enif_is_atom(env, arguments[0]) != 0);
  socket.outbox.fail(env, arguments[0]);
  return atoms.ok;
}

Term recv(Env env, Socket& socket, Arguments arguments) {
  return socket.receive(env, get_uint(env, arguments[0]), arguments[1]);
}

Term stop_waiting(Env /*env*/, Socket& socket, Arguments arguments) {
  socket.inbox.stop_waiting(arguments[0]);
  return atoms.ok;
}

Term commit(Env env, Socket& socket, Arguments arguments) {
  return socket.inbox.commit(env, get_uint(env, arguments[0]), arguments[1] == atoms.true_, arguments[2]);
}

Term end_input(Env env, Socket& socket, Arguments arguments) {
  socket.inbox.end_at(get_uint(env, arguments[0]), arguments[1]);
  return socket.kick(env);
}

Term stop_input(Env env, Socket& socket, Arguments arguments) {
  socket.inbox.stop(arguments[0] == atoms.keep ? Inbox::Unread::keep : Inbox::Unread::discard);
  return socket.kick(env);
}

Term synced(Env env, Socket& socket, Arguments arguments) {
  socket.inbox.synced(get_uint(env, arguments[0]));
  return atoms.ok;
}

Term kick(Env env, Socket& socket, Arguments /*none*/) { return socket.kick(env); }

Term close_input(Env env, Socket& socket, Arguments /*none*/) { return make_bool(socket.inbox.close(env)); }

Term establish(Env env, Socket& socket, Arguments /*none*/) {
  socket.outbox.open();
  socket.inbox.open();
  return socket.kick(env);
}

Term serve(Env env, Socket& socket, Arguments /*none*/) {
  Budget budget(env);
  return socket.serve(env, true, budget);
}

Term serve_later(Env env, Socket& socket, Arguments /*none*/) {
  socket.ask_for_service(env);
  return atoms.ok;
}

Term configure(Env env, Socket& socket, Arguments arguments) { return socket.configure(env, arguments[0]); }

Term settings(Env env, Socket& socket, Arguments /*none*/) { return socket.inbox.settings(env); }

Term owner(Env env, Socket& socket, Arguments /*none*/) { return socket.inbox.owner(env); }

Term set_owner(Env env, Socket& socket, Arguments arguments) {
  return socket.set_owner(env, get_pid(env, arguments[0]));
}

Term traffic(Env env, Socket& socket, Arguments /*none*/) {
  return enif_make_tuple3(env, socket.inbox.traffic(env), socket.outbox.traffic(env),
                          enif_make_uint64(env, socket.outbox.queued_bytes()));
}

int load(Env env, void** data, Term /*info*/) {
  if (atoms.ok == 0) atoms = Atoms(env);
  *data = &atoms;
  const bool declared = Resource<Descriptor>::declare(env, "descriptor") &&
                        Resource<Link>::declare(env, "link", Link::stopped) &&
                        Resource<Channel>::declare(env, "channel", [](Env, void*, ErlNifEvent, int) {}) &&
                        Resource<Socket>::declare(env, "socket") && Resource<SharedMap>::declare(env, "shared_map");
  return declared ? 0 : 1;
}

// Only the library that made the open sockets can go on with them. Refusing another leaves the old code in place.
int upgrade(Env env, void** data, void** old_data, Term info) {
  return *old_data == &atoms ? load(env, data, info) : 1;
}

// NOLINTNEXTLINE(*-avoid-c-arrays): ERL_NIF_INIT takes its size
ErlNifFunc functions[] = {
    {"posix", 1, guarded<posix>, 0},
    {"dup", 1, guarded<dup>, 0},
    {"fd_number", 1, guarded<fd_number>, 0},
    {"fd_option", 5, guarded<fd_option>, 0},
    {"fd_close", 1, guarded<fd_close>, 0},
    {"shared_map_new", 1, guarded<shared_map_new>, ERL_NIF_DIRTY_JOB_CPU_BOUND},
    {"shared_map_find", 2, guarded<shared_map_find>, 0},
    {"halt_driver", 0, guarded<halt_driver>, 0},
    {"spare_address_space", 0, guarded<spare_address_space>, 0},
    {"link_connect", 1, guarded<link_connect>, 0},
    {"link_open", 1, guarded<link_open>, 0},
    {"link_send", 3, guarded<link_send>, 0},
    {"link_send_large", 3, guarded<link_send>, ERL_NIF_DIRTY_JOB_CPU_BOUND},
    {"link_service", 1, guarded<link_service>, 0},
    {"link_close", 1, guarded<link_close>, 0},
    {"channel_map", 5, guarded<channel_map>, 0},
    {"channel_open", 3, guarded<channel_open>, 0},
    {"channel_release", 2, guarded<channel_release>, 0},
    {"channel_end", 1, guarded<channel_end>, ERL_NIF_DIRTY_JOB_CPU_BOUND},
    {"channel_exit", 1, guarded<channel_exit>, 0},
    {"channel_poll", 2, guarded<channel_poll>, 0},
    {"channel_sweep", 1, guarded<channel_sweep>, 0},
    {"send", 2, guarded<on_socket<send_now>>, 0},
    {"send", 3, guarded<on_socket<send_or_wait>>, 0},
    {"withdraw", 2, guarded<on_socket<withdraw>>, 0},
    {"accept_waiting", 1, guarded<on_socket<accept_waiting>>, 0},
    {"set_carrier", 2, guarded<on_socket<set_carrier>>, 0},
    {"transit", 1, guarded<on_socket<transit>>, 0},
    {"passed_on", 1, guarded<on_socket<passed_on>>, 0},
    {"end_output", 1, guarded<on_socket<end_output>>, 0},
    {"await_written", 2, guarded<on_socket<await_written>>, 0},
    {"fail_output", 2, guarded<on_socket<fail_output>>, 0},
    {"recv", 3, guarded<on_socket<recv>>, 0},
    {"stop_waiting", 2, guarded<on_socket<stop_waiting>>, 0},
    {"commit", 4, guarded<on_socket<commit>>, 0},
    {"end_input", 3, guarded<on_socket<end_input>>, 0},
    {"stop_input", 2, guarded<on_socket<stop_input>>, 0},
    {"synced", 2, guarded<on_socket<synced>>, 0},
    {"kick", 1, guarded<on_socket<kick>>, 0},
    {"close_input", 1, guarded<on_socket<close_input>>, 0},
    {"establish", 1, guarded<on_socket<establish>>, 0},
    {"serve", 1, guarded<on_socket<serve>>, 0},
    {"serve_later", 1, guarded<on_socket<serve_later>>, 0},
    {"configure", 2, guarded<on_socket<configure>>, 0},
    {"owner", 1, guarded<on_socket<owner>>, 0},
    {"settings", 1, guarded<on_socket<settings>>, 0},
    {"set_owner", 2, guarded<on_socket<set_owner>>, 0},
    {"traffic", 1, guarded<on_socket<traffic>>, 0},
};

}  // namespace
}  // namespace ssl2::nif

#pragma GCC visibility push(default)
ERL_NIF_INIT(ssl2_nif, ssl2::nif::functions, ssl2::nif::load, nullptr, ssl2::nif::upgrade, nullptr)
#pragma GCC visibility pop
