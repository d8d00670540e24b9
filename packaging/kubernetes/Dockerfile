# From the top of the checkout: docker build -f packaging/kubernetes/Dockerfile -t gpuvet:0.1.0 .
# Both images must be of one release of Debian or Ubuntu. CUDA 12.9 spans V100 to B300, on driver 535 and up.
ARG BUILD_IMAGE=nvidia/cuda:12.9.1-devel-ubuntu24.04
# NVIDIA's images set NVIDIA_VISIBLE_DEVICES=all, which would show a tenant's init container every GPU of its node.
ARG BASE_IMAGE=ubuntu:24.04

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
RUN bash -ec 'source packaging/prepare.sh; install_build_packages; configure build' \
    && cmake --build build --target bundle
# gemm and burn load cuBLASLt at run time, and collective loads NCCL.
RUN find /usr/local/ -regex '.*/libcublasLt\.so\.[0-9]+' -exec cp -L {} build/bundle/lib/ \; \
    && find /usr/lib/ -name libnccl.so.2 -exec cp -L {} build/bundle/lib/ \;

FROM ${BASE_IMAGE}
COPY --from=build /source/build/bundle /opt/gpuvet
COPY packaging/kubernetes/gpuvet-preflight packaging/kubernetes/gpuvet-export /opt/gpuvet/bin/
ENV PATH=/opt/gpuvet/bin:/usr/sbin:/usr/bin:/sbin:/bin
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
EXPOSE 19400 19443
CMD ["gpuvetd"]
