#pragma once

#include <memory>
#include <string>
#include <unordered_map>

namespace ssl2::tls {

// Finds an object by the digest of its content, for as long as anyone else holds it.
template <typename T>
class WeakCache {
 public:
  // `make` returns a shared pointer to a new one.
  template <typename Make>
  std::shared_ptr<const T> find_or_make(const std::string& digest, const Make& make) {
    if (const auto found = entries_->find(digest); found != entries_->end()) return found->second.lock();
    const auto entry = std::make_shared<Entry>(make(), entries_, digest);
    std::shared_ptr<const T> object(entry, entry->object.get());
    entries_->emplace(digest, object);
    return object;
  }

 private:
  using Entries = std::unordered_map<std::string, std::weak_ptr<const T>>;

  struct Entry {
    Entry(std::shared_ptr<const T> made, std::shared_ptr<Entries> all, std::string key)
        : object(std::move(made)), entries(std::move(all)), digest(std::move(key)) {}
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry() { entries->erase(digest); }

    std::shared_ptr<const T> object;
    std::shared_ptr<Entries> entries;  // An object may outlive the cache.
    std::string digest;
  };

  std::shared_ptr<Entries> entries_ = std::make_shared<Entries>();
};

}  // namespace ssl2::tls
