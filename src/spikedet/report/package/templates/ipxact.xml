<?xml version="1.0" encoding="UTF-8"?>
<!-- {{ notice | join(" ") }} -->
{% macro wire(name, direction, bits=1) %}
      <ipxact:port>
        <ipxact:name>{{ name }}</ipxact:name>
        <ipxact:wire>
          <ipxact:direction>{{ direction }}</ipxact:direction>
{% if bits > 1 %}
          <ipxact:vectors><ipxact:vector><ipxact:left>{{ bits - 1 }}</ipxact:left><ipxact:right>0</ipxact:right></ipxact:vector></ipxact:vectors>
{% endif %}
        </ipxact:wire>
      </ipxact:port>
{%- endmacro %}
{% macro mapped(logical, physical) %}
            <ipxact:portMap>
              <ipxact:logicalPort><ipxact:name>{{ logical }}</ipxact:name></ipxact:logicalPort>
              <ipxact:physicalPort><ipxact:name>{{ physical }}</ipxact:name></ipxact:physicalPort>
            </ipxact:portMap>
{%- endmacro %}
<ipxact:component xmlns:ipxact="http://www.accellera.org/XMLSchema/IPXACT/1685-2014"
    xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
    xsi:schemaLocation="http://www.accellera.org/XMLSchema/IPXACT/1685-2014 http://www.accellera.org/XMLSchema/IPXACT/1685-2014/index.xsd">
  <ipxact:vendor>spikedet</ipxact:vendor>
  <ipxact:library>ip</ipxact:library>
  <ipxact:name>{{ prefix }}</ipxact:name>
  <ipxact:version>{{ version }}</ipxact:version>
  <ipxact:busInterfaces>
{% for bus in ("s_axi", "m_axi") %}
    <ipxact:busInterface>
      <ipxact:name>{{ bus }}</ipxact:name>
      <ipxact:busType vendor="amba.com" library="AMBA4" name="AXI4" version="r0p0_0"/>
      <ipxact:abstractionTypes>
        <ipxact:abstractionType>
          <ipxact:abstractionRef vendor="amba.com" library="AMBA4" name="AXI4_rtl" version="r0p0_0"/>
          <ipxact:portMaps>
{{ mapped("ACLK", "aclk") }}
{{ mapped("ARESETn", "aresetn") }}
{% for port in ports if port.bus == bus %}
{{ mapped(port.signal | upper, port.name) }}
{% endfor %}
          </ipxact:portMaps>
        </ipxact:abstractionType>
      </ipxact:abstractionTypes>
{% if bus == "s_axi" %}
      <ipxact:slave><ipxact:memoryMapRef memoryMapRef="registers"/></ipxact:slave>
{% else %}
      <ipxact:master><ipxact:addressSpaceRef addressSpaceRef="memory"/></ipxact:master>
{% endif %}
    </ipxact:busInterface>
{% endfor %}
  </ipxact:busInterfaces>
  <ipxact:addressSpaces>
    <ipxact:addressSpace>
      <ipxact:name>memory</ipxact:name>
      <ipxact:range>'h100000000</ipxact:range>
      <ipxact:width>{{ 8 * target.bus_bytes }}</ipxact:width>
    </ipxact:addressSpace>
  </ipxact:addressSpaces>
  <ipxact:memoryMaps>
    <ipxact:memoryMap>
      <ipxact:name>registers</ipxact:name>
      <ipxact:addressBlock>
        <ipxact:name>core</ipxact:name>
        <ipxact:baseAddress>0</ipxact:baseAddress>
        <ipxact:range>{{ 2 ** registers.ADDRESS_BITS }}</ipxact:range>
        <ipxact:width>32</ipxact:width>
        <ipxact:usage>register</ipxact:usage>
{% for register in registers.REGISTERS %}
{% for word in range(register.words) %}
{% set is_page = register in (registers.BASE, registers.INPUTS, registers.OUTPUTS) %}
{% set fields = {"CONTROL": [("START", 0, 1), ("ABORT", 1, 1)], "INTERRUPT": [("IRQ", 0, 1)]}.get(
    register.name, [("PAGE", 12, 20) if is_page else ("VALUE", 0, 32)]) %}
        <ipxact:register>
          <ipxact:name>{{ register.name }}{{ ("_LOW", "_HIGH")[word] if register.words > 1 }}</ipxact:name>
          <ipxact:description>{{ register.meaning }}</ipxact:description>
          <ipxact:addressOffset>{{ register.offset + 4 * word }}</ipxact:addressOffset>
          <ipxact:size>32</ipxact:size>
{% for field, offset, bits in fields %}
          <ipxact:field>
            <ipxact:name>{{ field }}</ipxact:name>
            <ipxact:bitOffset>{{ offset }}</ipxact:bitOffset>
            <ipxact:resets><ipxact:reset><ipxact:value>{{ "'h%x" % (target.signature if register == registers.SIGNATURE else 0) }}</ipxact:value></ipxact:reset></ipxact:resets>
            <ipxact:bitWidth>{{ bits }}</ipxact:bitWidth>
            <ipxact:volatile>{{ "false" if is_page or register == registers.SIGNATURE else "true" }}</ipxact:volatile>
            <ipxact:access>{{ access[register.access] }}</ipxact:access>
{% if register == registers.INTERRUPT %}
            <ipxact:modifiedWriteValue>oneToClear</ipxact:modifiedWriteValue>
{% endif %}
          </ipxact:field>
{% endfor %}
        </ipxact:register>
{% endfor %}
{% endfor %}
      </ipxact:addressBlock>
    </ipxact:memoryMap>
  </ipxact:memoryMaps>
  <ipxact:model>
    <ipxact:views>
      <ipxact:view>
        <ipxact:name>rtl</ipxact:name>
        <ipxact:componentInstantiationRef>verilog</ipxact:componentInstantiationRef>
      </ipxact:view>
    </ipxact:views>
    <ipxact:instantiations>
      <ipxact:componentInstantiation>
        <ipxact:name>verilog</ipxact:name>
        <ipxact:language>verilog</ipxact:language>
        <ipxact:moduleName>{{ prefix }}_axi</ipxact:moduleName>
        <ipxact:fileSetRef><ipxact:localName>rtl</ipxact:localName></ipxact:fileSetRef>
      </ipxact:componentInstantiation>
    </ipxact:instantiations>
    <ipxact:ports>
{{ wire("aclk", "in") }}
{{ wire("aresetn", "in") }}
{% for port in ports %}
{{ wire(port.name, port.direction[:-3], port.bits) }}
{% endfor %}
{{ wire("irq", "out") }}
    </ipxact:ports>
  </ipxact:model>
  <ipxact:fileSets>
    <ipxact:fileSet>
      <ipxact:name>rtl</ipxact:name>
{% for part in ("ram", "core", "axi") %}
      <ipxact:file><ipxact:name>rtl/{{ prefix }}_{{ part }}.v</ipxact:name><ipxact:fileType>verilogSource</ipxact:fileType></ipxact:file>
{% endfor %}
    </ipxact:fileSet>
  </ipxact:fileSets>
  <ipxact:description>An accelerator for spiking networks, with {{ target.lanes }} lanes and AXI ports</ipxact:description>
</ipxact:component>
