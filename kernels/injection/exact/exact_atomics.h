// Launches the exact copy in place of each kernel that has float atomics, or says why not.
#pragma once

#include <pthread.h>

#include <set>
#include <utility>

#include "copy.h"

class ExactAtomics {
  static constexpr size_t LONGEST_NAME = 200;

  struct Kernel {
    std::shared_ptr<Image> image;
    std::optional<Copy> copy;
    bool lacks_ptx = false, has_run = false;
    unsigned number = 0;
  };

  struct Context {
    std::mutex lock;  // held for a whole turn
    std::map<CUfunction, Kernel> kernels;
    std::optional<Shadow> shadow;
  };

  // From a call's entry to its exit.
  struct Turn {
    std::unique_lock<std::mutex> lock;
    Shadow& shadow;
    Kernel* kernel;  // null for a graph
    Launch launch;
    std::vector<void*> arguments;
  };

 public:
  const bool is_on = !setting("EXACT").empty();

  // A forked process does not inherit the pinned memory in which the shadows report trouble.
  ExactAtomics() {
    if (is_on) pthread_atfork(nullptr, nullptr, [] { is_forked_ = true; });
  }

  static bool follows(const char* call) {
    for (const char* part : {"cuModuleLoad", "cuModuleUnload", "cuLibrary", "cuKernelGetFunction", "KernelNode",
                             "NodeSetParams", "Synchronize", "cuStreamQuery", "cuEventQuery"}) {
      if (strstr(call, part)) return true;
    }
    return false;
  }

  void before(Launch& launch) {
    if (!launch.context) return name(launch.symbol, "it is launched without a current CUDA context");
    Context& context = of(launch.context);
    std::unique_lock lock(context.lock);
    if (!launch.handle) {
      if (!context.shadow || !context.shadow->is_in_a_graph) return;
      context.shadow->begin_turn(launch.stream);
      turn_.emplace(Turn{std::move(lock), *context.shadow, nullptr, launch, {}});
      return;
    }
    Kernel& kernel = kernel_of(launch, context);
    if (!kernel.copy) return;
    try {
      Shadow& shadow = *context.shadow;
      std::vector<void*> arguments = kernel.copy->arguments_of(launch);
      kernel.copy->require_to_fit(launch);
      const Plan& plan = kernel.copy->plan;
      const Copy::Demand demand = kernel.copy->demand_of(arguments);
      shadow.begin_turn(launch.stream);
      const u64 ample = shadow.ample_tiles(plan, demand.target_bytes, launch.blocks() * launch.threads_of_a_block());
      shadow.make_room(plan, ample, demand.can_run_twice, launch.stream);
      arguments.insert(arguments.end(), {&shadow.address, &shadow.tiles});
      turn_.emplace(Turn{std::move(lock), shadow, &kernel, launch, std::move(arguments)});
      launch.replace(kernel.copy->function, turn_->arguments.data());
    } catch (const Skip& reason) {
      name(launch.symbol, reason.what());
    }
  }

  // At the exit of every call. The host learns a result only through one, so it never sees a wrong one.
  void after(CUpti_CallbackId id, const CUpti_CallbackData& call) {
    CUresult& result = *(CUresult*)call.functionReturnValue;
    if (turn_) finish_turn(result);
    end_if_in_trouble();
    if (result) return;
    the<Images>().after(id, call.functionParams);
    if (std::optional<Launch> node = node_of(id, call)) note_node(*node);
  }

  void end_capture(CUcontext handle, CUstream stream) {
    Context& context = of(handle);
    std::lock_guard guard(context.lock);
    if (context.shadow) context.shadow->end_capture(stream);
  }

  void forget(CUcontext context) {
    end_if_in_trouble();
    std::lock_guard guard(lock_);
    shadows_.erase(context), contexts_.erase(context);
  }

 private:
  Context& of(CUcontext context) {
    std::lock_guard guard(lock_);
    return contexts_[context];
  }

  Kernel& kernel_of(Launch& launch, Context& context) {
    auto known = context.kernels.find(launch.handle);
    if (known != context.kernels.end()) {
      if (!known->second.image || !known->second.image->is_unloaded) return known->second;
      context.kernels.erase(known);
    }
    Kernel& kernel = context.kernels[launch.handle];
    try {
      prepare(kernel, launch, context);
    } catch (const std::exception& reason) {
      name(launch.symbol, reason.what(), kernel.lacks_ptx && kernel.image ? kernel.image->library() : "");
    }
    return kernel;
  }

  void prepare(Kernel& kernel, Launch& launch, Context& context) {
    const std::string* ptx = suspect_ptx(kernel, launch);
    if (!ptx) return;
    int arch = 10 * attribute_of_gpu(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
               attribute_of_gpu(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    Plan plan = plan_for(launch.symbol, *ptx, arch, attribute_of(launch.function(), CU_FUNC_ATTRIBUTE_NUM_REGS));
    if (!plan.refusal.empty()) throw Skip(plan.refusal);
    if (plan.copy.empty()) return;
    if (!context.shadow) context.shadow.emplace(plan);
    kernel.copy.emplace(std::move(plan), launch.function(), launch.context, *context.shadow);
    std::lock_guard guard(lock_);
    shadows_[launch.context] = &*context.shadow;
    copies_.insert(kernel.copy->function);
    kernel.number = symbols_.size();
    symbols_.push_back(launch.symbol);
  }

  // Null if the kernel is to be left alone.
  static const std::string* suspect_ptx(Kernel& kernel, Launch& launch) {
    kernel.image = the<Images>().of(launch);
    // What Python compiles, as for CuPy and Triton, is made exact there.
    if (kernel.image && !kernel.image->is_linked_in && dlsym(RTLD_DEFAULT, "Py_IsInitialized")) return nullptr;
    int arch = attribute_of(launch.function(), CU_FUNC_ATTRIBUTE_PTX_VERSION);
    const std::string* ptx = kernel.image ? kernel.image->ptx_of(launch.symbol, arch) : nullptr;
    if (ptx) return Image::may_add_floats(launch.symbol, *ptx) ? ptx : nullptr;
    kernel.lacks_ptx = true;
    if (!kernel.image) throw Skip("it was loaded in a way that hides its PTX");
    std::string virtual_arch = "compute_" + kernel.image->arch_of(arch);
    throw Skip("it has no PTX for this GPU. If it has float atomics, compile it with -gencode arch=" + virtual_arch +
               ",code=" + virtual_arch);
  }

  void finish_turn(CUresult& result) {
    Turn turn = std::move(*turn_);
    turn_.reset();
    if (result && turn.kernel) {  // many programs never look at this error
      std::string reason = "its exact copy does not launch, with CUDA error " + std::to_string(result);
      result = turn.launch.again();
      if (!result) name(turn.launch.symbol, reason);
      return;
    }
    if (result) return;
    try {
      if (turn.kernel) {
        const Copy& copy = *turn.kernel->copy;
        while (turn.shadow.has_grown_after_a_trial(copy.plan, turn.launch.stream)) {
          require(turn.launch.with(copy.function, turn.arguments.data(), nullptr), "A second launch");
        }
        turn.shadow.fold(turn.launch.stream, turn.kernel->number);
      }
      turn.shadow.end_turn(turn.launch.stream);
    } catch (const Skip& reason) {
      end_the_program("the sums of `" + name_of(turn.launch.symbol) + "` were lost: " + reason.what());
    }
    if (turn.kernel && !std::exchange(turn.kernel->has_run, true)) {
      Record("exact").with("kernel", name_of(turn.launch.symbol)).write();
    }
  }

  // A node that the program makes or changes itself has no room for the kernels that must follow a copy.
  void note_node(Launch& node) {
    {
      std::lock_guard guard(lock_);
      if (copies_.count(node.handle)) end_the_program("the program changes a graph's node that has exact atomics");
    }
    Context& context = of(node.context);
    std::lock_guard guard(context.lock);
    if (kernel_of(node, context).copy) {
      name(node.symbol, "the program sets it as a node of a CUDA graph. Capture the graph from a stream instead");
    }
  }

  void end_if_in_trouble() {
    if (is_forked_) return;
    std::lock_guard guard(lock_);
    for (auto [_, shadow] : shadows_) {
      if (Trouble::Kind kind = shadow->trouble->kind) {
        std::string kernel = name_of(symbols_.at(shadow->trouble->kernel));
        end_the_program("the float atomics of `" + kernel + "` cannot be trusted: " + explanation(kind, *shadow));
      }
    }
  }

  static std::string explanation(Trouble::Kind kind, const Shadow& shadow) {
    if (kind == Trouble::copy_did_not_run) return "its exact copy did not run in its place";
    if (kind == Trouble::copies_overlapped) return "a CUDA graph ran it beside another kernel with exact atomics";
    if (kind == Trouble::not_in_global_memory) return "one of them added to shared memory";
    return "their sums need more than " + std::to_string(shadow.bytes >> 20) +
           " MiB. Add to fewer targets in each launch, or allow more with WORKBENCH_INJECTION_SHADOW_MIB";
  }

  // Once for each reason. A library such as cuBLAS has many kernels without PTX, for which its first one stands.
  void name(const std::string& symbol, const std::string& reason, const std::string& library = "") {
    std::lock_guard guard(lock_);
    if (!named_.emplace(library.empty() ? symbol : library, reason).second) return;
    std::string kernel = "`" + name_of(symbol) + "`" + (library.empty() ? "" : ", like others in " + library + ",");
    std::string sentence = kernel + " runs without exact atomics: " + reason + ".";
    Record("inexact").with("sentence", sentence).write();
    if (!is_logging()) dprintf(STDERR_FILENO, "workbench: %s\n", sentence.c_str());  // or it would be compared
  }

  static std::string name_of(const std::string& symbol) {
    std::string name = demangled(symbol.c_str());
    return name.size() > LONGEST_NAME ? name.substr(0, LONGEST_NAME) + "..." : name;
  }

  static inline thread_local std::optional<Turn> turn_;
  static inline bool is_forked_ = false;
  std::mutex lock_;
  std::map<CUcontext, Context> contexts_;
  std::map<CUcontext, Shadow*> shadows_;
  std::set<CUfunction> copies_;
  std::vector<std::string> symbols_;  // of the copies, by number
  std::set<std::pair<std::string, std::string>> named_;
};
