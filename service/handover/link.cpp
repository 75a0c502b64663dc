#include "service/handover/link.h"

namespace ssl2::handover {

saved::Link save(const io::Peer& peer, Outgoing& descriptors) {
  const ipc::Link::Transit& transit = peer.link().transit();
  saved::Link link;
  link.set_socket(descriptors.add(peer.fd()));
  for (const ipc::Link::Batch& batch : transit.outgoing) {
    saved::Link::Batch& copy = *link.add_outgoing();
    copy.set_bytes(batch.bytes);
    copy.set_sent(batch.sent);
    for (const ipc::Fd& fd : batch.fds) copy.add_descriptors(descriptors.add(fd.get()));
  }
  link.set_incoming(transit.incoming);
  link.set_taken(transit.taken);
  for (const ipc::Link::Arrival& arrival : transit.arrivals) {
    saved::Link::Arrival& copy = *link.add_arrivals();
    copy.set_read_end(arrival.read_end);
    for (const ipc::Fd& fd : arrival.fds) copy.add_descriptors(descriptors.add(fd.get()));
  }
  link.set_ended(transit.ended);
  link.set_dropped(peer.dropped());
  return link;
}

io::Peer::Resumed restore(const saved::Link& link, Incoming& descriptors) {
  ipc::Link::Transit transit;
  for (const saved::Link::Batch& batch : link.outgoing()) {
    transit.outgoing.push_back({batch.bytes(), batch.sent(), descriptors.take(batch.descriptors())});
  }
  transit.incoming = link.incoming();
  transit.taken = link.taken();
  for (const saved::Link::Arrival& arrival : link.arrivals()) {
    transit.arrivals.push_back({arrival.read_end(), descriptors.take(arrival.descriptors())});
  }
  transit.ended = link.ended();
  return {ipc::Link(descriptors.take(link.socket()), std::move(transit)), link.dropped()};
}

}  // namespace ssl2::handover
