// Tells a CPU build of PyTorch that it has one CUDA device, whose streams and events do nothing. Autograd needs that.
#include <ATen/EmptyTensor.h>
#include <ATen/core/Generator.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

namespace {

const c10::Device only(c10::kCUDA, 0);

struct Guard : c10::impl::NoOpDeviceGuardImpl<c10::kCUDA> {
    c10::Device exchangeDevice(c10::Device) const override { return only; }
    c10::Device getDevice() const override { return only; }
    c10::Stream getStream(c10::Device) const noexcept override { return c10::Stream(c10::Stream::DEFAULT, only); }
    c10::Stream getDefaultStream(c10::Device) const override { return getStream(only); }
    c10::Stream exchangeStream(c10::Stream) const noexcept override { return getStream(only); }
    void record(void**, const c10::Stream&, const c10::DeviceIndex, const c10::EventFlag) const override {}
    void block(void*, const c10::Stream&) const override {}
};

// A CUDA generator's state is a seed and an offset.
struct Generator : c10::GeneratorImpl {
    std::uint64_t state[2] = {};

    Generator() : GeneratorImpl(only, c10::DispatchKeySet(c10::DispatchKey::CUDA)) {}
    void set_current_seed(std::uint64_t seed) override { state[0] = seed, state[1] = 0; }
    void set_offset(std::uint64_t offset) override { state[1] = offset / 4 * 4; }
    std::uint64_t get_offset() const override { return state[1]; }
    std::uint64_t current_seed() const override { return state[0]; }
    std::uint64_t seed() override { return state[0]; }
    void set_state(const c10::TensorImpl& bytes) override { std::memcpy(state, bytes.data(), sizeof state); }
    c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
        at::TensorBase bytes = at::detail::empty_cpu({sizeof state}, at::kByte);
        std::memcpy(bytes.data_ptr(), state, sizeof state);
        return bytes.getIntrusivePtr();
    }
    Generator* clone_impl() const override { return nullptr; }
};

struct Hooks : at::CUDAHooksInterface {
    bool isBuilt() const override { return true; }
    void init() const override {}
    at::Generator getNewGenerator(c10::DeviceIndex) const override { return at::make_generator<Generator>(); }
    bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
};

}  // namespace

extern "C" void install() {
    c10::impl::DeviceGuardImplRegistrar(c10::kCUDA, new Guard);
    new (const_cast<at::CUDAHooksInterface*>(&at::detail::getCUDAHooks())) Hooks;
}
