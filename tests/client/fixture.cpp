#include "tests/client/fixture.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>

namespace ssl2::test {
namespace {

// The program dies with this one.
pid_t spawn(std::vector<std::string> words) {
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  const pid_t child = ::fork();
  if (child < 0) throw std::runtime_error("cannot fork");
  if (child > 0) return child;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::execvp(arguments.front(), arguments.data());
  ::_exit(127);
}

int wait_for(pid_t child) {
  int status = -1;
  ::waitpid(child, &status, 0);
  return status;
}

}  // namespace

void ClientTest::SetUp() {
  std::string name = std::filesystem::temp_directory_path() / "ssl2-client.XXXXXX";
  ASSERT_NE(::mkdtemp(name.data()), nullptr);
  folder = name;
  socket_path = folder / "engine.sock";
  certificate = make_certificate("server");
  configuration = folder / "ssl2d.toml";
  ASSERT_TRUE(std::ofstream(configuration));
  start_engine();
  ASSERT_TRUE(
      eventually([this] { return !fails(Error::Code::system, [this] { engine.emplace(socket_path, kTimeout); }); }));
  ASSERT_TRUE(engine);
}

void ClientTest::start_engine() {
  if (supervisor > 0) wait_for(supervisor);
  supervisor = spawn({SSL2D, "--socket", socket_path, "--workers", "2", "--config", configuration});
}

int ClientTest::upgrade_engine() const {
  return wait_for(
      spawn({std::filesystem::path(SSL2D).replace_filename("ssl2ctl"), "--socket", socket_path, "upgrade"}));
}

void ClientTest::TearDown() {
  engine.reset();
  if (supervisor > 0) {
    ::kill(supervisor, SIGKILL);
    wait_for(supervisor);
  }
  if (!folder.empty()) std::filesystem::remove_all(folder);
}

std::string ClientTest::make_certificate(const std::string& name) {
  std::string file = folder / (name + ".pem");
  const char* script =
      "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj \"/CN=$1\" -keyout \"$2\" "
      "-out \"$2\" -addext subjectAltName=DNS:localhost,IP:127.0.0.1 2> /dev/null";
  EXPECT_EQ(wait_for(spawn({"sh", "-c", script, "sh", name, file})), 0);
  return file;
}

ListenOptions ClientTest::server_options() const {
  return {.tls = {.certificate_file = certificate}, .ip = "127.0.0.1"};
}

ConnectOptions ClientTest::client_options() const { return {.tls = {.roots_file = certificate}}; }

Connection ClientTest::dial(const Listener& listener, const ConnectOptions& options, Timeout timeout) {
  return engine->connect("127.0.0.1", listener.address().port, options, timeout);
}

std::future<Connection> ClientTest::answer(Listener listener) {
  return in_thread([listener]() mutable {
    Connection connection = listener.accept(kTimeout);
    connection.handshake(kTimeout);
    return connection;
  });
}

ClientTest::Pair ClientTest::connect(const Listener& listener) {
  std::future<Connection> server = answer(listener);
  return {dial(listener, client_options()), server.get()};
}

std::vector<pid_t> ClientTest::workers() const {
  std::vector<pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    std::ifstream stat(entry.path() / "stat");
    pid_t pid = 0;
    pid_t parent = 0;
    std::string name;
    std::string state;
    if (stat >> pid >> name >> state >> parent && parent == supervisor) children.push_back(pid);
  }
  return children;
}

std::string receive(Connection& connection, std::size_t size) {
  std::string text(size, '\0');
  std::size_t done = 0;
  for (std::size_t count = 1; count > 0 && done < size; done += count) {
    count = connection.recv(std::as_writable_bytes(std::span(text)).subspan(done), kTimeout);
  }
  return text.substr(0, done);
}

std::string pattern(std::size_t size, unsigned seed) {
  std::string text(size, '\0');
  std::uint32_t state = seed;
  for (char& byte : text) byte = static_cast<char>((state = state * 1664525U + 1013904223U) >> 24U);
  return text;
}

testing::AssertionResult fails(Error::Code code, const std::function<void()>& call, const std::string& text) {
  try {
    call();
    return testing::AssertionFailure() << "it succeeded";
  } catch (const Error& error) {
    const bool matches = error.code() == code && std::string(error.what()).find(text) != std::string::npos;
    return testing::AssertionResult(matches) << "code " << static_cast<int>(error.code()) << ": " << error.what();
  }
}

testing::AssertionResult eventually(const std::function<bool()>& condition) {
  const auto limit = std::chrono::steady_clock::now() + kTimeout;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > limit) return testing::AssertionFailure() << "it never came to hold";
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return testing::AssertionSuccess();
}

}  // namespace ssl2::test
