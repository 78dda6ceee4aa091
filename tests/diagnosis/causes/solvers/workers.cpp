// Sums over std::thread, beside threads that are sound. The last digits of a sum show its order.
#include <cmath>
#include <cstdio>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

constexpr int size = 4000, workers = 4;

void parallel_for(const std::function<void(int, int)>& body) {
  std::vector<std::thread> threads;
  for (int w = 0; w < workers; ++w) threads.emplace_back(body, w * size / workers, (w + 1) * size / workers);
  for (auto& thread : threads) thread.join();
}

int main() {
  std::vector<double> x(size), totals(32);
  std::mutex lock;
  const auto fill = [&](int begin, int end) {
    for (int i = begin; i < end; ++i) x[i] = std::sin(i * 0.01) * std::exp(i % 7);
  };
  const auto add = [&](int begin, int end) {
    std::lock_guard<std::mutex> guard(lock);
    for (size_t k = 0; k < totals.size(); ++k) {
      for (int i = begin; i < end; ++i) totals[k] += x[i] * x[i] / (k + 3);
    }
  };
#ifdef WAITING
  std::promise<void> finished;
  std::thread waiting([end = finished.get_future()] { end.wait(); });
#endif
  parallel_for(fill);
#ifdef HELPER
  parallel_for(add);  // helper
#else
  std::vector<std::thread> own;
  for (int w = 0; w < workers; ++w) own.emplace_back(add, w * size / workers, (w + 1) * size / workers);  // own
  for (auto& thread : own) thread.join();
#endif
#ifdef WAITING
  finished.set_value();
  waiting.join();
#endif
  for (double total : totals) std::printf("total %.17g\n", total);
}
