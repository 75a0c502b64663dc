// Moves data over TLS through a running engine.
// usage: probe ENGINE_SOCKET PEM

#include <ssl2/client.h>

#include <future>
#include <iostream>

int main(int count, char** arguments) {
  if (count != 3) return 2;
  const std::string pem = arguments[2];
  const std::string sent(1000000, 'x');
  const std::chrono::seconds patience(30);

  ssl2::Engine engine(arguments[1]);
  ssl2::Listener listener = engine.listen(0, {.tls = {.certificate_file = pem}, .ip = "127.0.0.1"});
  const auto serving = std::async(std::launch::async, [&] {
    ssl2::Connection server = listener.accept(patience);
    server.handshake(patience);
    server.send(sent, patience);
  });

  ssl2::Connection client =
      engine.connect("localhost", listener.address().port, {.tls = {.roots_file = pem}}, patience);
  std::string received;
  std::string buffer(65536, '\0');
  while (const std::size_t size = client.recv(std::as_writable_bytes(std::span(buffer)), patience)) {
    received.append(buffer, 0, size);
  }
  if (received != sent) return 1;
  std::cout << "moved data with " << arguments[1] << '\n';
}
