// TensorFlow's gRPC server listens on every interface, and has no setting for that. Preloaded into
// the tests' tasks, this keeps it to loopback.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int socket, __CONST_SOCKADDR_ARG wanted, socklen_t size) {
  const void *address = wanted.__sockaddr__;
  struct sockaddr_in v4;
  struct sockaddr_in6 v6;
  if (wanted.__sockaddr__->sa_family == AF_INET) {
    v4 = *wanted.__sockaddr_in__;
    if (v4.sin_addr.s_addr == INADDR_ANY) v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    address = &v4;
  } else if (wanted.__sockaddr__->sa_family == AF_INET6) {
    v6 = *wanted.__sockaddr_in6__;
    if (IN6_IS_ADDR_UNSPECIFIED(&v6.sin6_addr)) inet_pton(AF_INET6, "::ffff:127.0.0.1", &v6.sin6_addr);
    address = &v6;
  }
  return (int)syscall(SYS_bind, socket, address, size);
}
