// IEEE 802.15.4 senders on a circle of 5 m round one sink, in ns-3.37's lr-wpan. benchmarks/ns3.py builds it.
//
// Traffic is offered for --sim seconds, and the run then drains every queue. It prints one row of CSV.
#include <ns3/core-module.h>
#include <ns3/lr-wpan-module.h>
#include <ns3/mobility-module.h>
#include <ns3/network-module.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <numeric>

using namespace ns3;

namespace {

const double START_S = 1.0;  // radios are listening well before this
const double RADIUS_M = 5;
const uint16_t PAN = 7;
const uint16_t SINK_ADDRESS = 1;

struct Options {
  std::string mode = "poisson";
  uint32_t nodes = 10;
  uint32_t payload = 20;
  double period = 1;
  double jitter = 0;
  bool ack = true;
  double sim = 100;
  uint32_t seed = 1;
  bool header = false;
  bool dump = false;
} options;

struct Counts {
  uint64_t successes;
  uint64_t accessFailures;
  uint64_t noAckFailures;
  uint64_t duplicates;
  uint64_t dataFrames;
  uint64_t ackFrames;
  uint32_t psduBytes;
} counts;

struct Sender {
  Ptr<LrWpanMac> mac;
  Ptr<UniformRandomVariable> uniform;
};

std::vector<Sender> senders;
// These two are by message number, which a frame carries in its first 4 bytes.
std::vector<Time> offeredAt;
std::vector<bool> hasArrived;
std::vector<double> latenciesMs;

Mac16Address ShortAddress(uint16_t number) {
  uint8_t bytes[2] = {uint8_t(number >> 8), uint8_t(number)};
  Mac16Address address;
  address.CopyFrom(bytes);
  return address;
}

void Offer(uint32_t sender) {
  uint8_t payload[127] = {};
  uint32_t message = offeredAt.size();
  std::memcpy(payload, &message, 4);
  offeredAt.push_back(Simulator::Now());
  hasArrived.push_back(false);

  McpsDataRequestParams request;
  request.m_srcAddrMode = request.m_dstAddrMode = SHORT_ADDR;
  request.m_dstPanId = PAN;
  request.m_dstAddr = ShortAddress(SINK_ADDRESS);
  request.m_msduHandle = 0;
  request.m_txOptions = options.ack ? TX_OPTION_ACK : TX_OPTION_NONE;
  senders[sender].mac->McpsDataRequest(request, Create<Packet>(payload, options.payload));
}

// --mode=poisson: each sender offers at random times.
void Poisson(uint32_t sender, bool offers) {
  if (offers) Offer(sender);
  Time gap = Seconds(-options.period * std::log(1 - senders[sender].uniform->GetValue()));
  if (Simulator::Now() + gap < Seconds(START_S + options.sim)) Simulator::Schedule(gap, &Poisson, sender, true);
}

// --mode=sync: each sender offers once in an epoch, after a jitter that is drawn afresh.
void Epoch(uint64_t epoch) {
  for (uint32_t sender = 0; sender < options.nodes; sender++) {
    Simulator::Schedule(Seconds(options.jitter * senders[sender].uniform->GetValue()), &Offer, sender);
  }
  bool isLast = (epoch + 1) * options.period >= options.sim - 1e-9;
  if (!isLast) Simulator::Schedule(Seconds(options.period), &Epoch, epoch + 1);
}

void OnArrival(McpsDataIndicationParams, Ptr<Packet> packet) {
  uint32_t message;
  packet->CopyData(reinterpret_cast<uint8_t*>(&message), 4);
  if (hasArrived.at(message)) {
    counts.duplicates++;
    return;
  }
  hasArrived[message] = true;
  latenciesMs.push_back((Simulator::Now() - offeredAt[message]).GetNanoSeconds() / 1e6);
}

void OnConfirm(McpsDataConfirmParams confirm) {
  counts.successes += confirm.m_status == IEEE_802_15_4_SUCCESS;
  counts.accessFailures += confirm.m_status == IEEE_802_15_4_CHANNEL_ACCESS_FAILURE;
  counts.noAckFailures += confirm.m_status == IEEE_802_15_4_NO_ACK;
}

void OnDataSent(Ptr<const Packet> packet) {
  counts.dataFrames++;
  counts.psduBytes = packet->GetSize();
}

void OnAckSent(Ptr<const Packet>) { counts.ackFrames++; }

void ReadOptions(int argc, char** argv) {
  CommandLine line;
  line.AddValue("mode", "poisson or sync", options.mode);
  line.AddValue("nodes", "number of senders", options.nodes);
  line.AddValue("payload", "MAC payload, bytes (4..116)", options.payload);
  line.AddValue("period", "each sender's mean gap (poisson) or period (sync), s", options.period);
  line.AddValue("jitter", "width of the uniform start jitter (sync), s", options.jitter);
  line.AddValue("ack", "request ACKs", options.ack);
  line.AddValue("sim", "seconds of traffic", options.sim);
  line.AddValue("seed", "ns-3 run number", options.seed);
  line.AddValue("header", "print the CSV header", options.header);
  line.AddValue("dump", "print each latency (ms) on stderr", options.dump);
  line.Parse(argc, argv);
  NS_ABORT_MSG_IF(options.payload < 4 || options.payload > 116, "--payload must be from 4 to 116");
  NS_ABORT_MSG_IF(!options.nodes || options.period <= 0, "--nodes and --period must be positive");
  NS_ABORT_MSG_IF(options.jitter < 0, "--jitter cannot be negative");
  NS_ABORT_MSG_IF(options.mode != "poisson" && options.mode != "sync", "--mode must be poisson or sync");
}

// Node 0 is the sink. The helper's channel has log-distance loss and the delay of light.
void BuildStar(LrWpanHelper& helper) {
  NodeContainer nodes;
  nodes.Create(options.nodes + 1);
  NetDeviceContainer devices = helper.Install(nodes);
  int64_t stream = helper.AssignStreams(devices, 0);  // each node's backoffs and PHY have their own
  for (uint32_t node = 0; node <= options.nodes; node++) {
    bool isSink = node == 0;
    auto device = DynamicCast<LrWpanNetDevice>(devices.Get(node));
    auto place = CreateObject<ConstantPositionMobilityModel>();
    double angle = 2 * M_PI * node / options.nodes;
    double radius = isSink ? 0 : RADIUS_M;
    place->SetPosition(Vector(radius * std::cos(angle), radius * std::sin(angle), 0));
    device->GetPhy()->SetMobility(place);
    device->GetPhy()->TraceConnectWithoutContext("PhyTxBegin", MakeCallback(isSink ? &OnAckSent : &OnDataSent));

    auto mac = device->GetMac();
    mac->SetPanId(PAN);
    mac->SetShortAddress(ShortAddress(SINK_ADDRESS + node));
    // The standard's defaults, which are ours too.
    auto csma = device->GetCsmaCa();
    NS_ABORT_UNLESS(csma->IsUnSlottedCsmaCa() && csma->GetMacMinBE() == 3 && csma->GetMacMaxBE() == 5);
    NS_ABORT_UNLESS(csma->GetMacMaxCSMABackoffs() == 4 && mac->GetMacMaxFrameRetries() == 3);
    if (isSink) {
      mac->SetMcpsDataIndicationCallback(MakeCallback(&OnArrival));
      continue;
    }
    mac->SetMcpsDataConfirmCallback(MakeCallback(&OnConfirm));
    auto uniform = CreateObject<UniformRandomVariable>();
    uniform->SetStream(stream++);
    senders.push_back({mac, uniform});
  }
}

// By nearest rank, once the latencies are sorted.
double LatencyQuantileMs(double share) {
  return latenciesMs.empty() ? NAN : latenciesMs[size_t(std::ceil(share * latenciesMs.size())) - 1];
}

void PrintResult(double wallS, double cpuS) {
  if (options.dump) {
    for (double latency : latenciesMs) std::fprintf(stderr, "%.6f\n", latency);
  }
  std::sort(latenciesMs.begin(), latenciesMs.end());
  size_t offered = offeredAt.size();
  size_t delivered = latenciesMs.size();
  double meanMs = std::accumulate(latenciesMs.begin(), latenciesMs.end(), 0.0) / delivered;
  long unaccounted = offered - counts.successes - counts.accessFailures - counts.noAckFailures;
  double drainS = std::max(0.0, Simulator::Now().GetSeconds() - START_S - options.sim);
  rusage usage;
  getrusage(RUSAGE_SELF, &usage);

  if (options.header) {
    std::puts(
        "mode,nodes,payload,period_s,jitter_s,ack,sim_s,seed,"
        "offered,delivered,pdr,lat_mean_ms,lat_p50_ms,lat_p95_ms,"
        "access_fail,noack_fail,data_frames,ack_frames,duplicates,mac_success,unaccounted,psdu_bytes,"
        "drain_s,events,wall_s,cpu_s,peak_rss_mb");
  }
  std::printf("%s,%u,%u,%g,%g,%d,%g,%u,", options.mode.c_str(), options.nodes, options.payload, options.period,
              options.jitter, options.ack, options.sim, options.seed);
  std::printf("%zu,%zu,%.6f,%.6f,%.6f,%.6f,", offered, delivered, double(delivered) / offered, meanMs,
              LatencyQuantileMs(0.5), LatencyQuantileMs(0.95));
  std::printf("%lu,%lu,%lu,%lu,%lu,%lu,%ld,%u,", counts.accessFailures, counts.noAckFailures, counts.dataFrames,
              counts.ackFrames, counts.duplicates, counts.successes, unaccounted, counts.psduBytes);
  std::printf("%.4f,%lu,%.4f,%.4f,%.1f\n", drainS, Simulator::GetEventCount(), wallS, cpuS,
              usage.ru_maxrss / 1024.0);
}

}  // namespace

int main(int argc, char** argv) {
  ReadOptions(argc, argv);
  RngSeedManager::SetSeed(1);
  RngSeedManager::SetRun(options.seed);
  LrWpanHelper helper;  // it disposes of the channel, so it must outlive the run
  BuildStar(helper);
  if (options.mode == "sync") {
    Simulator::Schedule(Seconds(START_S), &Epoch, 0);
  } else {
    for (uint32_t sender = 0; sender < options.nodes; sender++) {
      Simulator::Schedule(Seconds(START_S), &Poisson, sender, false);
    }
  }

  // Only the run is timed, and not the building of the star.
  auto wallStart = std::chrono::steady_clock::now();
  std::clock_t cpuStart = std::clock();
  Simulator::Run();
  double cpuS = double(std::clock() - cpuStart) / CLOCKS_PER_SEC;
  double wallS = std::chrono::duration<double>(std::chrono::steady_clock::now() - wallStart).count();

  PrintResult(wallS, cpuS);
  senders.clear();
  Simulator::Destroy();
}
