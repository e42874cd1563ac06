"""What `accelerator="cuda"` looks for, with XLA's CPU plugin in the place of NVIDIA's."""

import subprocess

from tests.clusters.daemons import need

# As the real one does, it reads the environment once, when it starts.
DRIVER = r"""
#include <stdlib.h>
static int gpus = -1;
static int number(const char* name, int otherwise) {
    return getenv(name) ? atoi(getenv(name)) : otherwise;
}
int cuDriverGetVersion(int* version) { *version = number("FAKE_VERSION", 13000); return 0; }
int cuInit(unsigned flags) {
    const char* visible = getenv("CUDA_VISIBLE_DEVICES");
    if (gpus < 0) {
        gpus = visible ? *visible != 0 : number("FAKE_GPUS", 4);
        while (visible && *visible) gpus += *visible++ == ',';
    }
    return number("FAKE_STATUS", gpus ? 0 : 100);
}
int cuDeviceGetCount(int* count) { *count = gpus; return 0; }
int cuGetErrorString(int status, const char** text) { *text = "it fell off the bus"; return 0; }
"""
PLUGIN = "jax_plugins/xla_cuda13/xla_cuda_plugin.so"
CUDNN = "nvidia/cudnn/lib/libcudnn.so.9"
TOOLKIT = "cudart.so.13 nvrtc.so.13 nvJitLink.so.13 cublasLt.so.13 cublas.so.13 cufft.so.12"


def install(site, plugin):
    """Fills a folder as pip would, and puts a driver at its top."""
    driver = site / "libcuda.so.1"
    command = [need("cc"), "-shared", "-fPIC", "-xc", "-", "-o", driver]
    subprocess.run(command, input=DRIVER, text=True, check=True)
    libraries = [CUDNN, *(f"nvidia/cu13/lib/lib{name}" for name in TOOLKIT.split())]
    files = dict.fromkeys([*libraries, "nvidia/cu13/bin/ptxas"], driver) | {PLUGIN: plugin}
    for name, target in files.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).symlink_to(target)
