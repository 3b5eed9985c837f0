// Tells a CPU build of PyTorch that it has one CUDA device, whose streams and events do nothing. Autograd needs that.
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

struct Hooks : at::CUDAHooksInterface {
    bool isBuilt() const override { return true; }
    void init() const override {}
    bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
};

}  // namespace

extern "C" void install() {
    c10::impl::DeviceGuardImplRegistrar(c10::kCUDA, new Guard);
    new (const_cast<at::CUDAHooksInterface*>(&at::detail::getCUDAHooks())) Hooks;
}
